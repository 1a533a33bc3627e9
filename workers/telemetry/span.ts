import { stripVTControlCharacters } from "node:util";
import { toFailure } from "../../actors/error.ts";
import { redact } from "../secrets.ts";

/** `cancelled`: nobody waits for it any more. `interrupted`: the server ended under it. */
export type Outcome = "running" | "ok" | "failed" | "cancelled" | "interrupted";

/** One attempt at one step. */
export interface Span {
  step: string;
  attempt: number;
  startedAt: string;
  durationMs: number | null;
  outcome: Outcome;
  error?: string;
  output?: string;
}

/** About a screenful. */
const keptCharacters = 2000;
/** More is held than is kept, since a secret is recognised only when it is whole. */
const heldCharacters = 16_000;

export function newSpan(step: string, attempt = 1): Span {
  const startedAt = new Date().toISOString();
  return { step, attempt, startedAt, durationMs: null, outcome: "running" };
}

/** Adds a span for work that is reported only if it succeeds. The returned function ends it. */
export function startSpan(spans: Span[], step: string): () => void {
  const [span, startMs] = [newSpan(step), performance.now()];
  spans.push(span);
  return () => {
    span.outcome = "ok";
    span.durationMs ??= elapsedSince(startMs);
  };
}

/** Runs `work`, and fills in the span before it returns or throws. */
export async function timed<Result>(
  span: Span,
  signal: AbortSignal,
  work: (onOutput: (text: string) => void) => Promise<Result>,
): Promise<Result> {
  const startMs = performance.now();
  let output = "";
  try {
    const result = await work((text) => {
      output = (output + text).slice(-heldCharacters);
    });
    span.outcome = "ok";
    return result;
  } catch (thrown) {
    const { code, message } = toFailure(signal.aborted ? signal.reason : thrown);
    const isFailure = !signal.aborted || code === "step-timeout";
    span.outcome = isFailure ? "failed" : code === "closed" ? "interrupted" : "cancelled";
    if (isFailure) span.error = clean(`${code}: ${message}`).slice(0, keptCharacters);
    throw thrown;
  } finally {
    span.durationMs = elapsedSince(startMs);
    if (output) span.output = endOf(output);
  }
}

function endOf(output: string): string {
  // The first word of a text that was cut may be the end of a secret.
  const whole = output.length < heldCharacters ? output : output.replace(/^\S{0,8000}/, "");
  return clean(whole).slice(-keptCharacters);
}

const elapsedSince = (startMs: number): number =>
  Math.round((performance.now() - startMs) * 10) / 10;

const clean = (text: string): string => redact(stripVTControlCharacters(text));
