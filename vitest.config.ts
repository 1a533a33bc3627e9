import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // Tests drive the build, exactly as Node loads it for users.
    server: { deps: { external: [/\/dist\//] } },
    // A test mostly waits for other processes, so each core has room for two files.
    maxWorkers: Math.min(2 * availableParallelism(), 8),
    testTimeout: 300_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 30_000 } },
  },
});
