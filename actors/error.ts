export interface BerthErrorOptions {
  /** Facts that a program can act on, such as `{ needs: "ref" }`. Must survive JSON. */
  details?: Record<string, unknown>;
  cause?: unknown;
}

/** An error as it crosses a thread, a queue or a snapshot. */
export interface Failure {
  code: string;
  message: string;
  details?: Record<string, unknown>;
}

/**
 * The one error class. `code` is stable and kebab-case; the message says what happened and what
 * to do about it.
 *
 * @example
 * throw new BerthError("unknown-ref", `There is no branch "${ref}". Push it, or name another.`);
 */
export class BerthError extends Error {
  override readonly name = "BerthError";
  readonly code: string;
  readonly details: Record<string, unknown> | undefined;

  constructor(code: string, message: string, { details, cause }: BerthErrorOptions = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.details = details;
  }

  static from({ code, message, details }: Failure): BerthError {
    return new BerthError(code, message, { details });
  }
}

/** Describes anything thrown. What is not a `BerthError` gets the code `internal`. */
export function toFailure(thrown: unknown): Failure {
  if (thrown instanceof BerthError) {
    const { code, message, details } = thrown;
    return details ? { code, message, details } : { code, message };
  }
  return { code: "internal", message: thrown instanceof Error ? thrown.message : String(thrown) };
}
