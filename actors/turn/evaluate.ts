import type { Catalog } from "../catalog.ts";
import { BerthError, type Failure, toFailure } from "../error.ts";
import { describe } from "../input.ts";
import type { ActorRecord, Outcome, Stimulus, Task, Turn } from "../records.ts";
import { awaitedKeys, type Internals, type TurnSetting, takeTurn } from "./turn.ts";

/**
 * Evaluates an actor's stimuli in order. It is pure, and never throws: a stimulus that fails leaves
 * the actor as it was. `onStimulus` is called before each, so that a watchdog can follow.
 */
export function evaluateTask(catalog: Catalog, task: Task, onStimulus?: () => void): Outcome[] {
  const { address, now } = task;
  let keys = 0;
  const setting: TurnSetting = { catalog, address, now, newKey: () => `${task.id}-${keys++}` };
  let record = task.record;
  return task.stimuli.map((stimulus) => {
    onStimulus?.();
    try {
      const turns = turnsFor(setting, record, stimulus);
      record = turns.at(-1)?.record ?? record;
      return { turns };
    } catch (thrown) {
      // With no `onError`, XState throws the step's failure itself.
      const isUnhandled = stimulus.kind === "result" && thrown === stimulus.failure;
      return { failure: (isUnhandled && stimulus.failure) || turnFailure(task, thrown) };
    }
  });
}

function turnsFor(
  setting: TurnSetting,
  stored: ActorRecord | undefined,
  stimulus: Stimulus,
): Turn[] {
  const turns: Turn[] = [];
  let record = stored;
  const take = (next: Stimulus): void => {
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

  if (stimulus.kind === "event") take(stimulus);
  if (stimulus.kind !== "timer" && stimulus.kind !== "result") return turns;

  // An outcome counts only while the actor waits for it, which also makes it count only once.
  const isAwaited = (key: string): boolean => awaitedKeys(internals()).includes(key);
  // The queue may reorder jobs, but an actor's timers fire in the order of their due times.
  for (const effect of timersBefore(internals(), stimulus.effect)) {
    try {
      if (isAwaited(effect)) take({ kind: "timer", effect });
    } catch {
      // That timer's own delivery reports the failure.
    }
  }
  if (isAwaited(stimulus.effect)) take(stimulus);
  return turns;
}

function timersBefore({ timers }: Internals, key: string): string[] {
  const keys = timers.toSorted((a, b) => a.dueAt - b.dueAt).map((timer) => timer.key);
  return keys.slice(0, Math.max(keys.indexOf(key), 0));
}

function unknownActor({ address }: TurnSetting): BerthError {
  return new BerthError(
    "unknown-actor",
    `There is no ${describe(address)}. Create it first, or send with an input.`,
  );
}

/** A machine may throw a `BerthError` of its own to refuse an event. */
function turnFailure({ address }: Task, thrown: unknown): Failure {
  if (thrown instanceof BerthError) return toFailure(thrown);
  const reason = (thrown as { message?: unknown } | undefined)?.message ?? String(thrown);
  return {
    code: "turn-failed",
    message: `A turn of ${describe(address)} failed, and the actor is unchanged: ${reason}`,
  };
}
