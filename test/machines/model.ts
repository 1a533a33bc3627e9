import { getInitialMicrosteps, getMicrosteps } from "xstate";
import { getShortestPaths } from "xstate/graph";
import { BerthError } from "#berth/actors/error";
import { inTurn } from "#berth/actors/turn/scope";
import { startOfTime } from "../simulator/timeline.ts";

/**
 * A chart under XState's own pure transitions, with a clock. A move is `{ event }`, the outcome of a
 * step as `{ step, output }` or `{ step, error }`, or `{ waitMs }` until the next timer.
 */
export class Model {
  #chart;

  /** `chart` has `machine`, `id`, `input`, `events(context)`, `outcomes(context)` and `essence`. */
  constructor(chart) {
    this.#chart = chart;
  }

  /** The shortest path to each state that shows something new, as `{ move, state }` from the start. */
  paths() {
    const logic = {
      getInitialSnapshot: () => this.#start(),
      transition: (state, { move }) => this.#play(state, move),
    };
    const found = getShortestPaths(logic, {
      events: (state) => this.#moves(state).map((move) => ({ type: "move", move })),
      serializeState: (state) => `${nameOf(state)} ${this.#essence(state)}`,
    });

    const shown = new Set();
    return found
      .sort((a, b) => a.steps.length - b.steps.length)
      .filter(({ state }) => !shown.has(nameOf(state)) && shown.add(nameOf(state)))
      .map(({ steps }) => steps.slice(1).map(({ event }) => event.move))
      .filter((moves, _, all) => !all.some((other) => isStartOf(moves, other)))
      .map((moves) => this.#follow(moves));
  }

  /** The search took states of one essence for the same, so each path is played again by itself. */
  #follow(moves) {
    const path = [{ state: this.#start() }];
    for (const move of moves) path.push({ move, state: this.#play(path.at(-1).state, move) });
    return path;
  }

  #essence({ snapshot }) {
    return JSON.stringify(this.#chart.essence(snapshot.context));
  }

  #moves({ snapshot, now, timers }) {
    const { events, outcomes } = this.#chart;
    const error = { code: "step-failed", message: "It failed." };
    const results = invocationsOf(snapshot).flatMap(({ src: step }) =>
      [...(outcomes(snapshot.context)[step] ?? [{}]), { error }].map((end) => ({ step, ...end })),
    );
    const waits = timers.slice(0, 1).map(({ dueAt }) => ({ waitMs: dueAt - now }));
    const sent = events(snapshot.context).map((event) => ({ event }));
    return snapshot.status === "active" ? [...results, ...waits, ...sent] : [];
  }

  #start() {
    const { machine, input } = this.#chart;
    const before = { now: startOfTime, timers: [], passed: [] };
    return this.#turn(before, () => getInitialMicrosteps(machine, input));
  }

  #play(from, { event, waitMs = 0, step, output, error }) {
    const send = (state, sent) =>
      this.#turn(state, () => getMicrosteps(this.#chart.machine, state.snapshot, sent));
    let state = { ...from, now: from.now + waitMs, passed: [] };
    if (event) state = send(state, event);
    if (step) {
      const { id } = invocationsOf(state.snapshot).find(({ src }) => src === step);
      const type = `xstate.${error ? "error" : "done"}.actor.${id}`;
      state = send(state, { type, actorId: id, output, error });
    }
    while (state.timers[0]?.dueAt <= state.now) {
      state = send({ ...state, timers: state.timers.slice(1) }, state.timers[0].event);
    }
    return state;
  }

  #turn(state, takeMicrosteps) {
    const { now } = state;
    const address = { machine: this.#chart.machine.id, id: this.#chart.id };
    let { snapshot, timers, passed } = state;
    try {
      for (const [next, actions] of inTurn({ now, address, post() {} }, takeMicrosteps)) {
        snapshot = next;
        passed = [...passed, ...next._nodes.map(({ id }) => id)];
        for (const { type, params } of actions) {
          if (type === "xstate.cancel") timers = timers.filter(({ id }) => id !== params.sendId);
          if (type !== "xstate.raise" || params.delay === undefined) continue;
          timers = [...timers, { ...params, dueAt: now + Math.max(params.delay, 0) }];
        }
      }
    } catch (error) {
      // A machine refuses an event by throwing one.
      if (error instanceof BerthError) return state;
      throw error;
    }
    return { snapshot, now, passed, timers: timers.toSorted((a, b) => a.dueAt - b.dueAt) };
  }
}

const invocationsOf = (snapshot) => snapshot._nodes.flatMap(({ invoke }) => invoke);

/** Where it is, and the states that it only passed through on the way there. */
function nameOf({ snapshot, passed }) {
  const active = snapshot._nodes.map(({ id }) => id);
  const transient = new Set(passed.filter((id) => !active.includes(id)));
  return JSON.stringify([snapshot.value, ...transient]);
}

const isStartOf = (moves, other) =>
  moves.length < other.length && moves.every((move, index) => move === other[index]);
