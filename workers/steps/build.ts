import type { buildSteps } from "../../machines/snapshot-build.ts";
import type { Runner } from "../runner/index.ts";
import type { HandlersOf } from "./handlers-of.ts";

export function buildHandlers({ provisioner }: Runner): HandlersOf<typeof buildSteps> {
  return {
    prepareBase: (build, job) => provisioner.prepareBase(build, job),
    prepareDependencies: (build, job) => provisioner.prepareDependencies(build, job),
    checkOutCommit: (build, job) => provisioner.checkOutCommit(build, job),
    runBuild: (build, job) => provisioner.runBuild(build, job),
    sealBuild: (build, job) => provisioner.sealBuild(build, job),
  };
}
