import type { StepHandler, StepHandlers } from "../api.ts";
import type { Catalog, StepDefinition } from "../catalog.ts";
import { BerthError } from "../error.ts";

/** Finds the handler of every step, by lane, and names all the steps that have none. */
export function bindHandlers(catalog: Catalog, given: StepHandlers): Map<string, StepHandler> {
  const handlers = new Map<string, StepHandler>();
  const missing: string[] = [];
  for (const [lane, step] of catalog.steps) {
    const table = given[step.machine];
    const handler = table?.[step.name] ?? ownHandler(step) ?? table?.[step.src];
    if (typeof handler === "function") handlers.set(lane, handler);
    else missing.push(`${step.machine}.${step.name}`);
  }
  if (missing.length === 0) return handlers;
  throw new BerthError(
    "missing-handler",
    `These steps have no handler: ${missing.join(", ")}. Add them to the steps of openActors.`,
  );
}

function ownHandler({ creator }: StepDefinition): StepHandler | undefined {
  return creator && (async (input, context) => creator({ ...context, input, emit() {} }));
}
