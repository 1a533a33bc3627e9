import type { Logger } from "pino";
import type { StateValue } from "xstate";
import type { ActorView, Address, Change } from "../../actors/index.ts";
import { type ResidentView, reasonOf, stateOf } from "../residents/view.ts";

/** What an actor stands for, under the names that the API uses. */
export function subjectOf({ machine, id }: Address): object {
  const [resource, threadKey] = id.startsWith("repo:") ? id.split(" ") : [];
  return { machine, resource, threadKey };
}

/** Every transition is for debugging. What callers can see of a lifecycle is news. */
export function logChange(log: Logger, { view, previous, isWorking, cause }: Change): void {
  const [from, to] = [pathOf(previous?.value), pathOf(view.value)];
  const subject = subjectOf(view);
  if (from !== to)
    log.debug({ event: "transition", ...subject, from, to, cause, seq: view.seq }, "A transition");

  if (view.machine === "binding" && previous && from !== to && !isWorking)
    log.info({ event: "state", ...subject, state: to }, "A thread's state changed");

  if (view.machine !== "resident" || residentState(view) === residentState(previous)) return;
  const state = residentState(view);
  const isUnwell = state === "degraded" || state === "down";
  const reason = isUnwell ? reasonOf(view as ResidentView) : undefined;
  const facts = { event: "state", ...subject, state, reason };
  log[isUnwell ? "warn" : "info"](facts, "A resident's state changed");
}

function residentState(view: ActorView | undefined): string {
  if (!view?.tags.includes("registered")) return "absent";
  return view.tags.includes("leaving") ? "leaving" : stateOf(view as ResidentView);
}

/** `a.b` for a nested state, and `a.b c.d` for parallel ones. */
function pathOf(value: StateValue | undefined): string {
  if (typeof value !== "object") return value ?? "";
  return Object.entries(value)
    .map(([name, inner]) => [name, pathOf(inner)].filter(Boolean).join("."))
    .join(" ");
}
