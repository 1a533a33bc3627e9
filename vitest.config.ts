import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

/** What would take `npm test` past ten minutes on two slow cores: `npm run test:long`. */
const long = [
  "test/repositories/dependencies.test.ts",
  "test/toolchains/{server,roots,registry-settings}.test.ts",
  "test/forges/{gitea,settings}.test.ts",
  "test/deno/*.test.ts",
  "test/chaos/*.test.ts",
  "test/simulator/*.test.ts",
  "test/threads/restart.test.ts",
  "test/cli/server.test.ts",
  "test/backup/server.test.ts",
  "test/threads/capacity.test.ts",
  "test/workspace/*.test.ts",
];

export default defineConfig({
  test: {
    projects: [
      { extends: true, test: { name: "main", include: ["test/**/*.test.ts"], exclude: long } },
      { extends: true, test: { name: "long", include: long } },
    ],
    // Tests drive the build, exactly as Node loads it for users.
    server: { deps: { external: [/\/dist\//] } },
    // A test mostly waits for other processes, so each core has room for two files.
    maxWorkers: Math.min(2 * availableParallelism(), 8),
    testTimeout: 300_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 30_000 } },
  },
});
