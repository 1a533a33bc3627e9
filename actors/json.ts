import { BerthError, type Failure, toFailure } from "./error.ts";
import { maxJsonChars, maxJsonDepth } from "./limits.ts";

/** Marks a stored reference to an actor of the same tree. */
export const refMarker = "xstate$$ref";

type Exemption = (value: object) => boolean;

/**
 * Serializes a value, and refuses by name whatever JSON would silently change, such as a `Map`.
 * A property that is `undefined` is left out.
 */
export function toJson(value: unknown, subject: string, isExempt?: Exemption): string {
  const flaw = findFlaw(value, 0, isExempt);
  if (flaw) {
    throw new BerthError(
      "not-durable",
      `${subject}${flaw.path.slice(0, 200)} is ${flaw.what}, which cannot be stored. Use plain JSON data.`,
    );
  }
  const json = JSON.stringify(value);
  if (json.length > maxJsonChars) {
    throw new BerthError(
      "too-large",
      `${subject} has ${json.length} characters as JSON, and the limit is ${maxJsonChars}. Keep bulk in a file, and pass its name.`,
    );
  }
  return json;
}

export function toOptionalJson(value: unknown, subject: string): string | undefined {
  return value === undefined ? undefined : toJson(value, subject);
}

export function fromOptionalJson(json: string | undefined): unknown {
  return json === undefined ? undefined : JSON.parse(json);
}

/**
 * Anything thrown, as data. Guards may read an error's own fields, such as `status`, so those that
 * can be stored are kept.
 */
export function storableFailure(thrown: unknown): Failure {
  const isOwn = thrown instanceof BerthError;
  const source = isOwn || typeof thrown !== "object" || !thrown ? {} : thrown;
  const fields = [
    ...Object.entries(source),
    ...(source instanceof Error ? [["name", source.name]] : []),
  ];
  const kept = fields.filter(([name, value]) =>
    name === "code" || name === "message"
      ? typeof value === "string"
      : !findFlaw(value, 1, undefined),
  );
  try {
    return JSON.parse(toJson({ ...toFailure(thrown), ...Object.fromEntries(kept) }, "The error"));
  } catch (refusal) {
    return toFailure(refusal);
  }
}

function findFlaw(
  value: unknown,
  depth: number,
  isExempt: Exemption | undefined,
): { path: string; what: string } | undefined {
  if (value === null || typeof value === "string" || typeof value === "boolean") return;
  if (typeof value === "number" && Number.isFinite(value)) return;
  if (typeof value === "number" || value === undefined) return { path: "", what: String(value) };
  if (typeof value !== "object") return { path: "", what: `a ${typeof value}` };
  if (depth > maxJsonDepth) return { path: "", what: `circular or over ${maxJsonDepth} deep` };

  const isArray = Array.isArray(value);
  const prototype = Object.getPrototypeOf(value);
  if (!isArray && prototype !== null && Object.getPrototypeOf(prototype) !== null) {
    if (isExempt?.(value)) return;
    return { path: "", what: `an instance of ${value.constructor.name}` };
  }
  if (!isExempt && refMarker in value) return { path: `.${refMarker}`, what: "a reserved name" };
  for (const key of isArray ? value.keys() : Object.keys(value)) {
    const member = (value as Record<string, unknown>)[key];
    if (member === undefined && !isArray) continue;
    const flaw = findFlaw(member, depth + 1, isExempt);
    if (flaw) return { path: `.${key}${flaw.path}`, what: flaw.what };
  }
}
