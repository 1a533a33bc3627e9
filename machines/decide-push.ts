import type { Bound } from "./binding/decide-attach.ts";
import { maxOwnBranches, type OwnBranch } from "./binding/decide-ref.ts";

/** What a push asks for one ref. Null stands for a ref that is not there. */
export interface RefUpdate {
  ref: string;
  from: string | null;
  to: string | null;
}

/** What the forge has. */
export interface Remote {
  /** The forge's own default, and the branch that Berth keeps warm if that is another. */
  defaults: string[];
  /** The commit of each. */
  branches: ReadonlyMap<string, string>;
}

export type PushDecision =
  | { kind: "refuse"; reason: string }
  /** `claim` goes on record before the push. The branch that a thread is merely bound to has none. */
  | { kind: "create" | "update"; claim?: OwnBranch };

type Pusher = Pick<Bound, "ref" | "boundBy" | "ownBranches">;

/** Git's rules for a ref's name, and the names that git or a forge would read as something else. */
const badName =
  /[\p{Cc} ~^:?*[\\\uFFFD]|\.\.|@\{|(^|\/)(\.|\/|$)|\.lock(\/|$)|\.$|^(-|refs\/|(@|HEAD|[\da-f]{40}|[\da-f]{64})$)/u;

const maxNameBytes = 244;

const advice = "push to a new branch";

/**
 * One decision for each update. `from` is the guest's word, so the forge must be told to take the
 * update only if its ref really is there.
 */
export function decidePush(
  updates: RefUpdate[],
  pusher: Pusher,
  remote: Remote,
  { isAtomic = false } = {},
): PushDecision[] {
  const taken = new Map([...remote.branches.keys()].map((name) => [name.toLowerCase(), name]));
  const decisions = updates.map((update) => decideUpdate(update, pusher, remote, taken));
  const allowed = decisions.filter(({ kind }) => kind !== "refuse").length;
  const refuseAll = (reason: string): PushDecision[] =>
    decisions.map((decision) => (decision.kind === "refuse" ? decision : refuse(reason)));
  if (allowed > maxOwnBranches) return refuseAll(`push at most ${maxOwnBranches} branches at once`);
  if (isAtomic && allowed < updates.length)
    return refuseAll("another ref of this atomic push is refused");
  return decisions;
}

function decideUpdate(
  { ref, from, to }: RefUpdate,
  pusher: Pusher,
  { defaults, branches }: Remote,
  taken: Map<string, string>,
): PushDecision {
  if (ref.startsWith("refs/tags/")) return refuse("a thread cannot push tags; push a branch");
  if (!ref.startsWith("refs/heads/")) return refuse(`a thread pushes only branches; ${advice}`);
  const branch = ref.slice("refs/heads/".length);
  if (to === null) return refuse("a thread cannot delete a branch; delete it on the forge");
  if (badName.test(branch) || new TextEncoder().encode(branch).length > maxNameBytes) {
    return refuse("a branch cannot have that name; choose another");
  }
  if (defaults.includes(branch)) return refuse(`${branch} is the default branch; ${advice}`);

  const own = pusher.ownBranches.find((each) => each.ref === branch);
  // With a pending one, the forge took the new branch, but the server never heard its answer.
  const isOwn = own && (!own.isPending || own.tips?.includes(from ?? ""));
  const isBound = pusher.boundBy === "name" && pusher.ref === branch;
  if ((isOwn || isBound) && from !== (branches.get(branch) ?? null)) {
    return refuse(`${branch} has changed on the forge; fetch it first`);
  }
  if (from !== null && isOwn) {
    return { kind: "update", claim: { ref: branch, pr: own.pr, tips: [to, from] } };
  }
  if (from !== null && isBound) return { kind: "update" };
  const existing = taken.get(branch.toLowerCase());
  if (from === null && existing === undefined) {
    return { kind: "create", claim: { ref: branch, tips: [to], isPending: true } };
  }
  if (from === null && existing !== branch) {
    return refuse(
      `it differs from the branch ${existing} only in letter case; choose another name`,
    );
  }
  return refuse(`${branch} is not this thread's branch; ${advice}, or attach the thread to it`);
}

function refuse(reason: string): PushDecision {
  return { kind: "refuse", reason };
}
