import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // Tests drive the build, exactly as Node loads it for users.
    server: { deps: { external: [/\/dist\//] } },
    // A test mostly waits for other processes, so even two cores have room for two files.
    maxWorkers: 2,
    testTimeout: 60_000,
    hookTimeout: 120_000,
  },
});
