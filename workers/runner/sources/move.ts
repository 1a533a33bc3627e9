import type { Repository, Tip } from "../../../machines/repository.ts";
import type { Sandbox } from "../../../sandbox/contract.ts";
import type { MoveOrder } from "../in-guest/advance.ts";
import { supply } from "./supply.ts";
import type { Source, SurveyOptions } from "./survey.ts";

export interface Mover {
  sandbox: Sandbox;
  repository: Repository;
  options: SurveyOptions;
  /** Answers with a list if the guest lacks something. */
  task(order: MoveOrder): Promise<unknown>;
}

/** Has the guest move its checkout. It is asked first, so only what changed is copied in. */
export async function move(
  { sandbox, repository, options, task }: Mover,
  { ref, sha }: Tip,
  sources: Source[],
): Promise<unknown> {
  const parts = sources.map(({ mirror: _, pointers, ...part }) => ({
    ...part,
    lfs: pointers ? [...pointers.keys()] : null,
  }));
  const answer = await task({ ref, sha, parts, isSupplied: false });
  if (!Array.isArray(answer)) return answer;
  await supply(sandbox, repository, sources, answer, options);
  return task({ ref, sha, parts, isSupplied: true });
}
