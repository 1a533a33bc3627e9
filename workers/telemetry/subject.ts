import type { StateValue } from "xstate";
import type { Address } from "../../actors/index.ts";

/** What an actor stands for, under the names that logs and the API use. */
export interface Subject {
  machine: string;
  resource?: string;
  threadKey?: string;
}

export function subjectOf({ machine, id }: Address): Subject {
  const [resource, threadKey] = id.startsWith("repo:") ? id.split(" ") : [];
  return { machine, resource, threadKey };
}

/** `a.b` for a nested state, and `a.b c.d` for parallel ones. */
export function pathOf(value: StateValue | undefined): string {
  if (typeof value !== "object") return value ?? "";
  return Object.entries(value)
    .map(([name, inner]) => [name, pathOf(inner)].filter(Boolean).join("."))
    .join(" ");
}
