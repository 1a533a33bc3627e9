import type { Log } from "../api.ts";
import type { Catalog } from "../catalog.ts";
import type { Committer } from "../committer.ts";
import { BerthError } from "../error.ts";
import { maxBatchChars } from "../limits.ts";
import type { Clock, Evaluator, Store } from "../ports.ts";
import type { RecordCache } from "../record-cache.ts";
import {
  type ActorRecord,
  type Changes,
  charsOf,
  charsOfOutcome,
  type Outcome,
  type Task,
} from "../records.ts";
import { type Bundle, effectOf, type Letter } from "./mailboxes.ts";

export interface BatchParts {
  catalog: Catalog;
  store: Store;
  cache: RecordCache;
  evaluator: Evaluator;
  committer: Committer;
  clock: Clock;
  log: Log;
  newTaskId(): string;
}

interface Work {
  bundle: Bundle;
  record: ActorRecord | undefined;
  outcomes: Outcome[];
}

/** Takes letters from their mailboxes to the disk: load, deduplicate, evaluate, commit, answer. */
export async function runBatch(
  parts: BatchParts,
  bundles: Bundle[],
  evaluated: () => void,
): Promise<void> {
  const loaded = await load(parts, bundles);
  await answerRepeats(parts, loaded);
  for (const each of loaded) answerReads(parts, each);
  const work = loaded.filter(({ bundle }) => bundle.letters.length > 0);
  if (work.length === 0) return;

  const now = parts.clock.now();
  const tasks = work.map(({ bundle: { address, letters }, record }): Task => {
    const stimuli = letters.map((letter) => letter.stimulus);
    return { id: parts.newTaskId(), now, address, record, stimuli };
  });
  const outcomes = await parts.evaluator.evaluate(tasks);
  evaluated();
  work.forEach((each, index) => {
    each.outcomes = outcomes[index] ?? [];
  });

  let chars = 0;
  for (const ofActor of outcomes) for (const outcome of ofActor) chars += charsOfOutcome(outcome);
  await parts.committer.commit((changes) => {
    for (const each of work) addChanges(each, changes);
  }, chars);
  for (const each of work) answer(parts, each);
}

/**
 * Only the batch that holds an actor fills the cache, so a read cannot undo a later commit. Actors
 * past a batch's worth of snapshots are left for the next one.
 */
async function load({ store, cache }: BatchParts, bundles: Bundle[]): Promise<Work[]> {
  const work = bundles.map(
    (bundle): Work => ({ bundle, record: cache.get(bundle.key), outcomes: [] }),
  );
  const missing = work.filter(({ record }) => !record);
  const addresses = missing.map(({ bundle }) => bundle.address);
  const records = missing.length > 0 ? await store.load(addresses) : [];
  records.forEach((record, index) => {
    const each = missing[index] as Work;
    each.record = record;
    if (record) cache.set(each.bundle.key, record);
  });
  let chars = 0;
  const end = work.findIndex((each) => {
    const isLeft = chars > maxBatchChars || each === missing[records.length];
    chars += charsOf(each.record);
    return isLeft;
  });
  return end < 0 ? work : work.slice(0, end);
}

async function answerRepeats({ store }: BatchParts, work: Work[]): Promise<void> {
  const keyed: { bundle: Bundle; letter: Letter; key: string }[] = [];
  for (const { bundle, record } of work) {
    for (const letter of record ? bundle.letters : []) {
      const { stimulus } = letter;
      if (stimulus.kind === "event" && stimulus.key)
        keyed.push({ bundle, letter, key: stimulus.key });
    }
  }
  if (keyed.length === 0) return;
  const receipts = await store.receipts(
    keyed.map(({ bundle, key }) => ({ address: bundle.address, key })),
  );
  keyed.forEach(({ bundle, letter }, index) => {
    const receipt = receipts[index];
    if (!receipt) return;
    bundle.letters = bundle.letters.filter((other) => other !== letter);
    letter.resolve({ revision: receipt, handled: receipt.handled });
  });
}

/** A read needs the pool only to migrate, or to keep its place behind an event. */
function answerReads({ catalog }: BatchParts, { bundle, record }: Work): void {
  if (record && record.version !== catalog.machines.get(bundle.address.machine)?.version) return;
  while (bundle.letters[0]?.stimulus.kind === "read") {
    bundle.letters.shift()?.resolve({ revision: record, handled: false });
  }
}

function addChanges({ bundle: { address, letters }, outcomes }: Work, changes: Changes): void {
  outcomes.forEach((outcome, index) => {
    const key = effectOf((letters[index] as Letter).stimulus);
    if ("failure" in outcome) {
      if (key) changes.parked.push({ key, failure: outcome.failure });
      return;
    }
    for (const turn of outcome.turns) changes.turns.push({ address, turn });
    if (key) changes.settled.push(key);
  });
}

function answer({ log }: BatchParts, { bundle, record, outcomes }: Work): void {
  let revision = record;
  bundle.wasServed = outcomes.length > 0;
  bundle.letters.splice(0, outcomes.length).forEach((letter, index) => {
    const outcome = outcomes[index] as Outcome;
    if ("turns" in outcome) {
      const last = outcome.turns.at(-1);
      revision = last?.record ?? revision;
      letter.resolve({ revision, handled: last?.handled ?? false });
      return;
    }
    const { failure } = outcome;
    const key = effectOf(letter.stimulus);
    bundle.ranAway ||= failure.code === "turn-aborted";
    if (key) log.error({ key, ...bundle.address, failure }, "An effect is parked.");
    letter.reject(BerthError.from(failure));
  });
}
