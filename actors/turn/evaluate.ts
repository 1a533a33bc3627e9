import type { Catalog } from "../catalog.ts";
import { BerthError, type Failure } from "../error.ts";
import { describe } from "../input.ts";
import { storableFailure } from "../json.ts";
import { maxBatchChars } from "../limits.ts";
import {
  type ActorRecord,
  charsOfOutcome,
  type Outcome,
  type Stimulus,
  type Task,
  type Turn,
} from "../records.ts";
import { type Applied, awaitedKeys, type Internals, type TurnSetting, takeTurn } from "./turn.ts";

/**
 * Evaluates each actor's stimuli in order. It is pure, and never throws: a stimulus that fails leaves
 * its actor as it was. It stops early once it has made a batch's worth of snapshots. `onStimulus` is
 * called before each, so that a watchdog can follow.
 */
export function evaluateTasks(
  catalog: Catalog,
  tasks: Task[],
  onStimulus?: () => void,
): Outcome[][] {
  let chars = 0;
  return tasks.map((task) => {
    const { address, now } = task;
    let keys = 0;
    const setting: TurnSetting = { catalog, address, now, newKey: () => `${task.id}-${keys++}` };
    const outcomes: Outcome[] = [];
    let record = task.record;
    for (const stimulus of task.stimuli) {
      if (chars > maxBatchChars) break;
      onStimulus?.();
      const outcome = outcomeOf(setting, record, stimulus);
      if ("turns" in outcome) record = outcome.turns.at(-1)?.record ?? record;
      chars += charsOfOutcome(outcome);
      outcomes.push(outcome);
    }
    return outcomes;
  });
}

function outcomeOf(
  setting: TurnSetting,
  record: ActorRecord | undefined,
  stimulus: Stimulus,
): Outcome {
  if (stimulus.kind === "park") return { failure: stimulus.failure };
  try {
    return { turns: turnsFor(setting, record, stimulus) };
  } catch (thrown) {
    // With no `onError`, XState throws the step's failure itself.
    const isUnhandled = stimulus.kind === "result" && thrown === stimulus.failure;
    return { failure: (isUnhandled && stimulus.failure) || turnFailure(setting, thrown) };
  }
}

function turnsFor(
  setting: TurnSetting,
  stored: ActorRecord | undefined,
  stimulus: Applied,
): Turn[] {
  const turns: Turn[] = [];
  let record = stored;
  const take = (next: Applied): void => {
    const turn = takeTurn(setting, record, next);
    turns.push(turn);
    record = turn.record;
  };
  const internals = (): Internals => JSON.parse((record as ActorRecord).internals);

  if (!stored) {
    if (stimulus.kind === "create") take(stimulus);
    else if (stimulus.kind !== "event") return turns;
    else if (stimulus.input !== undefined) take({ kind: "create", input: stimulus.input });
    else throw unknownActor(setting);
  } else if (stored.version < setting.catalog.machine(setting.address.machine).version) {
    take({ kind: "read" });
  }

  if (stimulus.kind === "read" || stimulus.kind === "create") return turns;

  // An outcome counts only while the actor waits for it, which also makes it count only once.
  const isAwaited = (key: string): boolean => awaitedKeys(internals()).includes(key);
  // The queue may be late or out of order, but nothing overtakes a timer that is due.
  for (const effect of timersBefore(internals(), stimulus, setting.now)) {
    try {
      if (isAwaited(effect)) take({ kind: "timer", effect });
    } catch {
      // That timer's own delivery reports the failure.
    }
  }
  if (stimulus.kind === "event" || isAwaited(stimulus.effect)) take(stimulus);
  return turns;
}

function timersBefore({ timers }: Internals, stimulus: Applied, now: number): string[] {
  const inOrder = timers.toSorted((a, b) => a.dueAt - b.dueAt);
  const earlier =
    stimulus.kind === "timer"
      ? inOrder.slice(
          0,
          Math.max(
            inOrder.findIndex(({ key }) => key === stimulus.effect),
            0,
          ),
        )
      : inOrder.filter(({ dueAt }) => dueAt <= now);
  return earlier.map(({ key }) => key);
}

function unknownActor({ address }: TurnSetting): BerthError {
  return new BerthError(
    "unknown-actor",
    `There is no ${describe(address)}. Create it first, or send with an input.`,
  );
}

/** A machine may throw a `BerthError` of its own to refuse an event. */
function turnFailure({ address }: TurnSetting, thrown: unknown): Failure {
  if (thrown instanceof BerthError) return storableFailure(thrown);
  const reason = (thrown as { message?: unknown } | undefined)?.message ?? String(thrown);
  return {
    code: "turn-failed",
    message: `A turn of ${describe(address)} failed, and the actor is unchanged: ${reason}`,
  };
}
