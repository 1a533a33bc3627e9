import { BerthError } from "../../actors/error.ts";
import type { Input, Output } from "../contract/operations.ts";
import type { Connection, Patience } from "./connection.ts";
import type { Notice } from "./notice.ts";

export interface Fallback {
  /** Whether to take a cold workspace when the resident serves nothing. Default true. */
  cold?: boolean;
  /** How long a resident that is on its way up is waited for first. Default 30 s. */
  coldAfterMs?: number;
}

/** Long enough for a small repository's build, which a cold workspace would lack. */
const defaultColdAfterMs = 30_000;

/**
 * Attaches: at the default branch if the thread has no ref yet, and cold if need be. Repeating an
 * attach costs no work, since a workspace that it replaces is salvaged.
 */
export async function attach(
  connection: Connection,
  input: Input<"attach">,
  { cold = true, coldAfterMs = defaultColdAfterMs, signal, ...patience }: Fallback & Patience,
): Promise<Output<"attach">> {
  const { waitMs = connection.waitMs } = patience;
  const coldAtMs = performance.now() + Math.min(coldAfterMs, waitMs / 2);
  const isWaking = (error: unknown): boolean =>
    isNotServing(error) && ["onboarding", "restoring"].includes(String(error.details?.state));

  let request = input;
  for (;;) {
    const { allowCold } = request;
    const isPassing = (error: unknown): boolean =>
      isWaking(error) && (!cold || performance.now() < coldAtMs);
    try {
      const terms = { signal, waitMs, isRepeatable: true, isPassing };
      return await connection.call((options) => connection.api.attach(request, options), terms);
    } catch (error) {
      if (error instanceof BerthError && error.code === "needs-ref" && !request.refHint) {
        request = { ...request, refHint: String(error.details?.defaultRef), refByDefault: true };
      } else if (isNotServing(error) && cold && !allowCold) {
        request = { ...request, allowCold: true };
      } else throw error;
    }
  }
}

function isNotServing(error: unknown): error is BerthError {
  return error instanceof BerthError && error.code === "not-serving";
}

/** What is unusual about an attach's answer. */
export function noticesOf(threadKey: string, answer: Output<"attach">): Notice[] {
  const { cold, notice, salvaged, installError, advanceError, sha } = answer;
  const notices: (Notice | undefined | "")[] = [
    notice ? { type: "evicted", message: notice, salvaged } : salvageNotice(threadKey, salvaged),
    cold && {
      type: "cold",
      message: `${threadKey} has a cold workspace, which is not built. ${cold}`,
    },
    installError && {
      type: "install-failed",
      message: `The workspace of ${threadKey} lacks its dependencies. ${installError}`,
    },
    advanceError && {
      type: "advance-failed",
      message: `The workspace of ${threadKey} stays at ${sha}. ${advanceError}`,
    },
  ];
  return notices.filter((each) => !!each);
}

export function salvageNotice(threadKey: string, salvaged?: string): Notice | undefined {
  if (!salvaged) return undefined;
  const message = `The work in ${threadKey} was saved. Attach with restore: "${salvaged}" to get it back.`;
  return { type: "salvaged", message, salvaged };
}
