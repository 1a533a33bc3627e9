import type { AnyEventObject } from "xstate";
import type { Address } from "./api.ts";
import { turnScope } from "./turn/scope.ts";

type Computed<Value, Args> = Value | ((args: Args) => Value);

/**
 * An action that sends an event to another top-level actor. The message is committed with the
 * sender's turn and applied once, in order with the sender's other messages to that actor. With
 * `input`, it creates a missing actor.
 *
 * @example
 * entry: sendToActor(({ context }) => ({ machine: "resident", id: context.resource }), { type: "released" })
 */
// biome-ignore lint/suspicious/noExplicitAny: inferred from the machine wherever XState can.
export function sendToActor<Context = any, Event = any>(
  to: Computed<Address, { context: Context; event: Event }>,
  event: Computed<AnyEventObject, { context: Context; event: Event }>,
  options: { input?: (args: { context: Context; event: Event }) => unknown } = {},
): (args: { context: Context; event: Event }) => void {
  return function sendToActor(args) {
    turnScope("sendToActor()").post(
      typeof to === "function" ? to(args) : to,
      typeof event === "function" ? event(args) : event,
      options.input?.(args),
    );
  };
}
