import { BerthError } from "../actors/error.ts";
import type { Commands, Repository } from "./repository.ts";

export type OpStep = "build" | "test";

export interface OpCommand {
  step: OpStep;
  command: string;
}

/** Anyone with the operator's token may ask for an op, so none runs what an admin called mutating. */
export function checkEffect({ resource, effects }: Repository, step: OpStep): void {
  if (effects[step] !== "mutating") return;
  const message = `The ${step} command of ${resource} is marked mutating, so no op runs it. Run it in a thread, or have an admin mark it readonly.`;
  throw new BerthError("op-refused", message);
}

/** What an op runs, in order. A test needs this commit's build output first. */
export function decideOp(
  repository: Repository,
  op: OpStep,
  { commands, isBuilt }: { commands: Commands; isBuilt: boolean },
): OpCommand[] {
  if (!commands[op]) {
    const message = `${repository.resource} has no ${op} command at this commit. An admin can set one with \`berth repo reconfigure\`.`;
    throw new BerthError("op-unavailable", message);
  }
  const steps: OpStep[] = op === "test" && !isBuilt && commands.build ? ["build", op] : [op];
  for (const step of steps) checkEffect(repository, step);
  return steps.map((step) => ({ step, command: commands[step] as string }));
}

export function summaryOf(
  op: OpStep,
  step: OpStep,
  { exitCode, timedOut }: { exitCode: number; timedOut: boolean },
): string {
  if (exitCode === 0) return `The ${op} passed.`;
  const ending = timedOut ? "ran out of time" : `failed with exit code ${exitCode}`;
  return `The ${step} ${ending}${step === op ? "" : `, so the ${op} did not run`}.`;
}
