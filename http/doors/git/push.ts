import { Readable } from "node:stream";
import { toFailure } from "../../../actors/error.ts";
import type { OwnBranch } from "../../../machines/binding/decide-ref.ts";
import { decidePush, type PushDecision, type RefUpdate } from "../../../machines/decide-push.ts";
import { lines } from "../../../storage/git.ts";
import { type Quarantine, withQuarantine } from "../../../storage/sources/quarantine.ts";
import { redact } from "../../../workers/secrets.ts";
import { begin, type Exchange, watchingDisk } from "./exchange.ts";
import { record, stillOwn } from "./own-branches.ts";
import { PacketReader } from "./pkt-line.ts";
import {
  advertisement,
  objectFormatOf,
  type PushReport,
  type PushRequest,
  readPushRequest,
  report,
} from "./receive-pack.ts";
import { requireWritable } from "./sources.ts";

type Allowed = RefUpdate & Exclude<PushDecision, { kind: "refuse" }>;

/** The first request of a push. It learns the forge's branches, and which is the default now. */
export async function advertisePush(exchange: Exchange): Promise<void> {
  const { services, repository, mirror, workspace, signal } = exchange;
  requireWritable(exchange);
  await services.runner.repositories.sync(repository);
  const listing = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags"];
  const refs = lines(await mirror.read(listing, { signal }));
  begin(exchange, "application/x-git-receive-pack-advertisement");
  exchange.response.end(advertisement(refs, workspace.sha));
}

/** A thread's pushes must come one at a time, since each may change which branches are its own. */
export async function servePush(exchange: Exchange): Promise<void> {
  requireWritable(exchange);
  const reader = new PacketReader(exchange.request);
  const request = await readPushRequest(reader, exchange.workspace.sha);
  const result: PushReport = { refusals: new Map(), remarks: "" };
  try {
    const allowed = await judge(exchange, request, result);
    if (allowed.length > 0) {
      await withQuarantine(
        exchange.mirror,
        objectFormatOf(exchange.workspace.sha),
        async (held) => {
          const pack = Readable.from(reader.rest());
          await watchingDisk(exchange, (signal) => held.receive(pack, exchange.maxPushMb, signal));
          await deliver(exchange, held, allowed, request, result);
        },
      );
    }
  } catch (error) {
    const [reason = "", ...more] = redact(toFailure(error).message).split("\n");
    result.remarks += more.map((line) => `${line}\n`).join("");
    for (const { ref } of request.updates) {
      if (!result.refusals.has(ref)) result.refusals.set(ref, `Berth: ${reason}`);
    }
  }
  await reader.drain();
  begin(exchange, "application/x-git-receive-pack-result");
  // Before a large push, git sends an empty one to see whether it is let in.
  exchange.response.end(request.updates.length > 0 ? report(request, result) : undefined);
}

/** Notes the refusals, and answers the rest. */
async function judge(
  exchange: Exchange,
  request: PushRequest,
  { refusals }: PushReport,
): Promise<Allowed[]> {
  const { services, repository, mirror, readmit } = exchange;
  if (request.updates.length === 0) return [];
  const [{ binding }, warm, head, branches] = await Promise.all([
    readmit(),
    services.runner.repositories.defaultTip(repository),
    mirror.head(),
    mirror.branches(),
  ]);
  const remote = { defaults: [warm.ref, head], branches };
  const ownBranches = await stillOwn(exchange, binding.ownBranches, request.updates, warm.sha);
  const pusher = { ...binding, ownBranches };
  return decidePush(request.updates, pusher, remote, request).flatMap((decision, index) => {
    const update = request.updates[index] as RefUpdate;
    if (decision.kind !== "refuse") return { ...update, ...decision };
    refusals.set(update.ref, `Berth: ${decision.reason}`);
    return [];
  });
}

/** It goes on if the guest leaves, so that the thread learns what became of its new branches. */
async function deliver(
  exchange: Exchange,
  held: Quarantine,
  allowed: Allowed[],
  { isAtomic }: PushRequest,
  result: PushReport,
): Promise<void> {
  const { services, repository, mirror } = exchange;
  const env = await services.runner.forges.gitEnvironment(repository.url, "write");
  // The pack may have taken longer than the run.
  await exchange.readmit();
  const claims = (updates: Allowed[]): OwnBranch[] => updates.flatMap(({ claim }) => claim ?? []);
  await record(exchange, { own: claims(allowed), disowned: [] });

  const { outcomes, remarks } = await held.push(repository.url, allowed, { isAtomic, env });
  result.remarks += redact(remarks);
  for (const [ref, outcome] of outcomes) {
    if (outcome.kind !== "taken") result.refusals.set(ref, redact(outcome.reason));
  }
  const ended = (kind: string): Allowed[] =>
    allowed.filter(({ ref }) => outcomes.get(ref)?.kind === kind);
  const own = claims(ended("taken")).map(({ ref, pr, tips }) => ({
    ref,
    pr,
    tips: tips?.slice(0, 1),
  }));
  const disowned = claims(ended("refused")).flatMap(({ ref, isPending }) => (isPending ? ref : []));
  // Neither failure undoes the push: a pending claim holds, and the next fetch catches up.
  await Promise.allSettled([record(exchange, { own, disowned }), mirror.fetch()]);
}
