import { z } from "zod";
import { maxExecTimeoutMs } from "./limits.ts";
import { operation } from "./operation.ts";

const address = z.object({
  machine: z.string().describe("The machine's name"),
  id: z.string().describe("The actor's id"),
});

/** A query's numbers arrive as text. */
const count = z.coerce.number<number>().int().min(0);

const page = {
  after: z.string().optional().describe("The last page's `next`"),
  limit: count.min(1).max(1000).default(100).describe("The most to return"),
};

const state = z.string().min(1).describe("A dotted path. A parent state matches its children");

const view = address
  .extend({
    seq: z.int().describe("The number of its last event. Creation is 1"),
    value: z.unknown().describe("XState's state value"),
    context: z.unknown(),
    tags: z.array(z.string()),
    status: z.enum(["active", "done"]),
    output: z.unknown().optional(),
    updatedAt: z.int().describe("Milliseconds since 1970"),
  })
  .meta({ id: "Actor" });

const event = z.looseObject({ type: z.string() });

export const send = operation({
  method: "POST",
  path: "/actors/send",
  scope: "operator",
  summary: "Send an event to an actor of a hosted machine, and answer once it is on disk",
  reply: "json",
  input: address.extend({
    event,
    key: z
      .string()
      .optional()
      .describe("An event with a key that the actor has seen is not applied again"),
    input: z.unknown().optional().describe("Creates the actor with this input, if it is missing"),
  }),
  output: view.extend({ handled: z.boolean().describe("Whether a transition took the event") }),
});

export const wait = operation({
  method: "POST",
  path: "/actors/wait",
  scope: "operator",
  summary: "Wait until an actor is in a state",
  reply: "slow",
  input: address.extend({
    state,
    timeoutMs: z.int().min(1).max(maxExecTimeoutMs).default(60_000).describe("How long to wait"),
  }),
  output: view,
});

export const actor = operation({
  method: "GET",
  path: "/actors/get",
  scope: "read",
  summary: "Show an actor, as it is or as it was",
  reply: "json",
  input: address.extend({ seq: count.optional().describe("As of this retained event") }),
  output: view,
});

export const actors = operation({
  method: "GET",
  path: "/actors",
  scope: "read",
  summary: "List a machine's actors, a page at a time",
  reply: "json",
  input: address.pick({ machine: true }).extend({
    state: state.optional(),
    tag: z.string().min(1).optional().describe("A tag of an active state"),
    ...page,
  }),
  output: z.object({ actors: z.array(view), next: z.string().optional() }),
});

export const events = operation({
  method: "GET",
  path: "/actors/events",
  scope: "read",
  summary: "Follow an actor's events, without gaps, until it is done",
  reply: "stream",
  input: address.extend({
    after: count.optional().describe("Start after this event; after the latest by default"),
  }),
  output: z.discriminatedUnion("type", [
    z.object({ type: z.literal("event"), seq: z.int(), at: z.int(), event, view }),
    z.object({ type: z.literal("done") }),
  ]),
});

export const failures = operation({
  method: "GET",
  path: "/failures",
  scope: "read",
  summary: "List the parked effects, then the steps that failed for good, newest first",
  reply: "json",
  input: z.object({
    ...page,
    after: z
      .string()
      .regex(/^(parked|failed):/, { error: "must be the last page's `next`" })
      .optional()
      .describe("The last page's `next`"),
  }),
  output: z.object({
    failures: z.array(
      z.object({
        key: z.string(),
        address,
        kind: z.enum(["step", "timer", "message"]),
        name: z.string().describe("The step's name, or the event's type"),
        failure: z.object({ code: z.string(), message: z.string() }),
        parked: z.boolean().describe("Whether the actor could not take it, and still waits"),
        at: z.int().optional().describe("When its machine took the failure"),
      }),
    ),
    next: z.string().optional(),
  }),
});

export const retry = operation({
  method: "POST",
  path: "/failures/retry",
  scope: "admin",
  summary: "Deliver a parked effect again, or ask a machine to retry a failed step",
  reply: "json",
  input: z.strictObject({ key: z.string().describe("The failure's key") }),
  output: z.object({ ok: z.literal(true) }),
});

export const discard = operation({
  ...retry,
  path: "/failures/discard",
  summary: "Give up a parked message",
});
