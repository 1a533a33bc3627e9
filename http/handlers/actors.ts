import { matchesState } from "xstate";
import { BerthError } from "../../actors/error.ts";
import { describe } from "../../actors/input.ts";
import { machines as berthsOwn } from "../../machines/index.ts";
import type { Output } from "../contract/operations.ts";
import type { Handlers } from "./handler.ts";

type Names = "send" | "wait" | "actor" | "actors" | "events" | "failures" | "retry" | "discard";

export const actors: Handlers<Names> = {
  async send(input, { actors }) {
    if (Object.hasOwn(berthsOwn, input.machine)) {
      const message = `The machine "${input.machine}" is Berth's own. Use its calls, such as /attach.`;
      throw new BerthError("forbidden", message);
    }
    return actors.send(input, input.event, input);
  },

  wait: ({ state, timeoutMs, ...address }, { actors, request: { signal } }) =>
    actors.waitFor(address, ({ value }) => matchesState(state, value), { timeoutMs, signal }),

  async actor({ seq, ...address }, { actors }) {
    const view = await actors.get(address, { seq });
    if (view) return view;
    const missing = seq === undefined ? describe(address) : `event ${seq} of ${describe(address)}`;
    throw new BerthError("unknown-actor", `There is no ${missing}. List the actors first.`);
  },

  async actors(query, { actors }) {
    const views = await actors.list(query);
    return { actors: views, next: views[query.limit - 1]?.id };
  },

  async *events({ after, ...address }, { actors, request: { signal } }) {
    for await (const logged of actors.subscribe(address, { after, signal })) {
      yield { type: "event", ...logged };
    }
    yield { type: "done" };
  },

  async failures({ after, limit }, { actors }) {
    // A cursor says which of the two lists it is in.
    const [, list = "parked", key] = /^(parked|failed):(.*)$/.exec(after ?? "") ?? [];
    const parked = list === "parked" ? await actors.parked({ after: key, limit }) : [];
    const rest = { after: list === "failed" ? key : undefined, limit: limit - parked.length };
    const failed = rest.limit > 0 ? await actors.failedSteps(rest) : [];
    const failures: Output<"failures">["failures"] = [
      ...parked.map((effect) => ({ ...effect, parked: true })),
      ...failed.map((step) => ({ ...step, kind: "step" as const, parked: false })),
    ];
    const last = failures[limit - 1];
    return { failures, next: last && `${last.parked ? "parked" : "failed"}:${last.key}` };
  },

  async retry({ key }, { actors }) {
    await actors.retry(key);
    return { ok: true };
  },

  async discard({ key }, { actors }) {
    await actors.discard(key);
    return { ok: true };
  },
};
