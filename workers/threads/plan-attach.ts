import { BerthError, toFailure } from "../../actors/error.ts";
import {
  type Attach,
  type BindingContext,
  isNews,
  type Serving,
  type Thread,
} from "../../machines/binding/context.ts";
import {
  type AttachDecision,
  type AttachRequest,
  type Bound,
  decideAttach,
  unbound,
} from "../../machines/binding/decide-attach.ts";
import {
  type Branches,
  decideRef,
  needsFetch,
  type RefChoice,
} from "../../machines/binding/decide-ref.ts";
import { present } from "../../machines/narrowing.ts";
import type { Tip } from "../../machines/repository.ts";
import { noticeOf } from "./notice.ts";
import type { ThreadPorts } from "./options.ts";

export type AttachCall = Thread & AttachRequest & { sha?: string; allowCold?: boolean };

export interface AttachPlan
  extends Pick<Attach, "request" | "choice" | "target" | "defaultRef" | "serving"> {
  makesWorkspace: boolean;
}

/** A forge that is slow to say whether a branch still exists must not hold up an attach. */
const verifyTimeoutMs = 5000;

/** Settled before the binding hears of the attach, so that a bad ref costs no workspace. */
export async function planAttach(
  ports: ThreadPorts,
  { allowCold, ...call }: AttachCall,
  binding: BindingContext | undefined,
): Promise<AttachPlan> {
  const { residents, runner } = ports;
  try {
    return await planOn(() => residents.serving(call.resource), ports, call, binding);
  } catch (error) {
    const { code, details } = toFailure(error);
    if (!allowCold || code !== "not-serving") throw error;
    const repository = await residents.standing(call.resource);
    const why = [`${call.resource} was ${details?.state}.`, details?.reason ?? []].flat().join(" ");
    const snapshot = await runner.snapshots.cold.obtain(repository, why);
    return planOn(async () => ({ repository, snapshot }), ports, call, binding);
  }
}

/** `serve` may fail without harm to an attach that keeps its workspace. */
async function planOn(
  serve: () => Promise<Serving>,
  ports: ThreadPorts,
  { resource, threadKey: _, sha, ...asked }: AttachCall,
  binding: BindingContext | undefined,
): Promise<AttachPlan> {
  const bound = binding ?? unbound;
  const { workspace } = bound;
  const serves = asked.reuse && workspace ? undefined : serve();
  const serving = await serves?.catch((error) => {
    if (!workspace || toFailure(error).code === "not-onboarded") throw error;
  });
  const defaultRef = present(serving ?? workspace).snapshot.ref;

  if (serving) ports.runner.repositories.mirror(resource).expect(serving.repository.url);
  const mayMove = serving && !asked.reuse && !asked.restore;
  const choice = mayMove ? await chooseRef(ports, resource, bound, asked, defaultRef) : null;
  const request = choice
    ? { ...asked, refHint: choice.ref, refByDefault: false }
    : { ...asked, refByDefault: asked.refByDefault || (!serving && asked.ownPr !== undefined) };
  const decision = decideAttach(bound, request, defaultRef);
  if (decision.kind === "refuse") throw refusal(decision, binding);
  const makesWorkspace = decision.kind === "create" || decision.kind === "restore";
  if (makesWorkspace) await serves;

  // A commit that was meant for another branch says nothing about this one.
  const isElsewhere = choice?.returned || choice?.rebindRefused;
  const expected = isElsewhere && asked.refHint !== choice.ref ? undefined : sha;
  const target = serving || sha ? await targetOf(ports, resource, decision, expected) : null;
  return { request, choice, target, defaultRef, serving: serving ?? null, makesWorkspace };
}

async function chooseRef(
  { runner, clock }: ThreadPorts,
  resource: string,
  bound: Bound,
  request: AttachRequest,
  defaultRef: string,
): Promise<RefChoice | null> {
  const mirror = runner.repositories.mirror(resource);
  // A mirror that cannot be read must not lock a thread out of its workspace.
  const names = await mirror.branches().catch(() => new Map());
  const known: Branches = { defaultRef, names, areFresh: false };
  if (!needsFetch(bound, request, known)) return decideRef(bound, request, known);
  const fresh = await new Promise<Branches>((resolve) => {
    const cancel = clock.after(verifyTimeoutMs, () => resolve(known));
    mirror
      .fetch()
      .then(async () => resolve({ defaultRef, names: await mirror.branches(), areFresh: true }))
      .catch(() => resolve(known))
      .finally(cancel);
  });
  return decideRef(bound, request, fresh);
}

async function targetOf(
  { runner: { repositories } }: ThreadPorts,
  resource: string,
  decision: Exclude<AttachDecision, { kind: "refuse" }>,
  sha: string | undefined,
): Promise<Tip | null> {
  switch (decision.kind) {
    case "reuse":
      return null;
    case "create":
      return repositories.resolve(resource, decision.ref, sha);
    case "keep": {
      // Nor must a branch that was deleted under it.
      const branches = await repositories
        .mirror(resource)
        .branches()
        .catch(() => undefined);
      if (!sha && !branches?.has(decision.ref)) return null;
      return repositories.resolve(resource, decision.ref, sha);
    }
    case "restore": {
      const salvage = await repositories.archive(resource).recall(decision.salvageId);
      if ((decision.ref ?? salvage.ref) !== salvage.ref || !salvage.sha.startsWith(sha ?? "")) {
        const message = `That work is on "${salvage.ref}" at ${salvage.sha}. Restore it without refHint and sha.`;
        throw new BerthError("bad-request", message);
      }
      return { ref: salvage.ref, sha: salvage.sha };
    }
  }
}

function refusal(
  { failure }: Extract<AttachDecision, { kind: "refuse" }>,
  binding: BindingContext | undefined,
): BerthError {
  const evicted = binding?.eviction ?? null;
  if (failure.code !== "needs-recreate" || !isNews(evicted)) return BerthError.from(failure);
  return new BerthError(failure.code, `${noticeOf(evicted)} Attach without \`reuse\`.`, {
    details: { ...failure.details, evicted, salvaged: evicted.salvaged },
  });
}
