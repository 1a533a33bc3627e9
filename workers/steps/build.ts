import type { buildSteps } from "../../machines/snapshot-build.ts";
import type { Runner } from "../runner/index.ts";
import type { HandlersOf } from "./handlers-of.ts";

export function buildHandlers({ provisioner }: Runner): HandlersOf<typeof buildSteps> {
  return {
    prepareBase: async () => [],
    prepareDependencies: async () => [],
    checkOutCommit: (build, job) => provisioner.checkOut(build, job),
    async runBuild(build, job) {
      await provisioner.run("install", build, job);
      await provisioner.run("build", build, job);
    },
    sealBuild: (build, job) => provisioner.seal(build, job),
  };
}
