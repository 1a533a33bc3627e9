import type { AnyEventObject } from "xstate";
import type { Address } from "./api.ts";
import { BerthError } from "./error.ts";
import { toJson } from "./json.ts";
import { maxNameChars, maxPageSize } from "./limits.ts";

/** SQLite cuts text at a NUL, and UTF-8 has no lone surrogates: two names could become one. */
const unstorable = /[\0\p{Surrogate}]/u;

export function checkName(name: unknown, subject: string): void {
  if (typeof name !== "string" || !name || name.length > maxNameChars || unstorable.test(name)) {
    throw new BerthError(
      "invalid-input",
      `${subject} must be Unicode text of 1 to ${maxNameChars} characters, without NUL.`,
    );
  }
}

export function checkCount(count: number, subject: string, least: number, most: number): number {
  if (Number.isInteger(count) && count >= least && count <= most) return count;
  throw new BerthError(
    "invalid-input",
    `${subject} is ${count}. Use a whole number from ${least} to ${most}.`,
  );
}

export function checkSeq(seq: number, subject: string): number {
  return checkCount(seq, subject, 0, Number.MAX_SAFE_INTEGER);
}

export function pageSize(limit = 100): number {
  return checkCount(limit, "The limit", 1, maxPageSize);
}

/** XState's own types are refused, since they would pass for a step's result or a timer. */
export function eventToJson(event: AnyEventObject): string {
  const type: unknown = event?.type;
  if (typeof type !== "string" || /^(\*?$|xstate\.(?!route$))/.test(type)) {
    throw new BerthError(
      "invalid-input",
      'An event is an object with a type of your own, such as { type: "start" }.',
    );
  }
  return toJson(event, "event");
}

/** One string per actor, for maps. A machine's name has no NUL. */
export function addressKey({ machine, id }: Address): string {
  return `${machine}\0${id}`;
}

export function describe({ machine, id }: Address): string {
  return `${machine} "${id}"`;
}
