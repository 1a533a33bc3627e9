import type { Build, buildSteps } from "../../machines/snapshot-build.ts";
import type { Job } from "../runner/checkout.ts";
import type { Runner } from "../runner/index.ts";
import type { HandlersOf } from "./handlers-of.ts";

export function buildHandlers({ provisioner, capacity }: Runner): HandlersOf<typeof buildSteps> {
  const watched =
    <Result>(step: (build: Build, job: Job) => Promise<Result>) =>
    (build: Build, job: Job): Promise<Result> =>
      capacity.watch(build.repository, job, (watchedJob) => step(build, watchedJob));

  return {
    prepareBase: watched((build, job) => provisioner.prepareBase(build, job)),
    prepareDependencies: watched((build, job) => provisioner.prepareDependencies(build, job)),
    checkOutCommit: watched((build, job) => provisioner.checkOutCommit(build, job)),
    runBuild: watched((build, job) => provisioner.runBuild(build, job)),
    async sealBuild(build, job) {
      await capacity.checkSpent(build.repository);
      return provisioner.sealBuild(build, job);
    },
  };
}
