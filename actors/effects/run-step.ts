import type { Log, StepHandler } from "../api.ts";
import type { Catalog } from "../catalog.ts";
import type { Committer } from "../committer.ts";
import { BerthError, type Failure, toFailure } from "../error.ts";
import { fromOptionalJson, storableFailure, toOptionalJson } from "../json.ts";
import { recoveryDelayMs } from "../limits.ts";
import type { Mailboxes } from "../mail/mailboxes.ts";
import type { Cancel, Clock } from "../ports.ts";
import type { Effect } from "../records.ts";

export interface StepParts {
  catalog: Catalog;
  handlers: Map<string, StepHandler>;
  mailboxes: Mailboxes;
  committer: Committer;
  clock: Clock;
  random(): number;
  log: Log;
  epoch: number;
}

type Result = { output: string | undefined } | { failure: Failure; isFinal: boolean };

/** Restarts that one attempt may span. A step that itself kills the server must end some day. */
const maxRedeliveries = 25;
const maxBackoffMs = 5 * 60_000;
/** How long an aborted handler may take to stop before the runtime goes on without it. */
const abortGraceMs = 5_000;

/** Runs one attempt, and commits its result or the next attempt. An aborted one commits nothing. */
export async function runStep(parts: StepParts, effect: Effect, abort: AbortSignal): Promise<void> {
  const { key, address, name, attempt } = effect;
  const policy = parts.catalog.steps.get(effect.lane)?.policy;
  const handler = parts.handlers.get(effect.lane);
  const isInherited = (effect.epoch ?? parts.epoch) !== parts.epoch;

  let result: Result;
  if (!policy || !handler) {
    const message = `The machine "${address.machine}" no longer has the step "${name}".`;
    result = { failure: { code: "unknown-step", message }, isFinal: true };
  } else if (isInherited && effect.redeliveries >= maxRedeliveries) {
    const message = `The server stopped ${maxRedeliveries} times during the step "${name}".`;
    result = { failure: { code: "step-interrupted", message }, isFinal: false };
  } else {
    // Counted before the handler runs, or a handler that kills the server would never be counted.
    if (isInherited)
      await revise(parts, { ...effect, redeliveries: effect.redeliveries + 1 }, abort);
    if (abort.aborted) return;
    result = await callHandler(parts.clock, handler, effect, policy.timeoutMs, abort);
  }
  if (abort.aborted) return;

  if ("output" in result) {
    await parts.mailboxes.post(address, { kind: "result", effect: key, output: result.output });
    return;
  }
  const { failure } = result;
  if (result.isFinal || !policy || attempt >= policy.attempts) {
    await parts.mailboxes.post(address, { kind: "result", effect: key, failure });
    return;
  }
  parts.log.warn({ key, ...address, step: name, attempt, failure }, "A step will be retried.");
  const doubledMs = policy.backoffMs * 2 ** Math.min(attempt - 1, 30);
  const backoffMs = Math.min(doubledMs, Math.max(maxBackoffMs, policy.backoffMs));
  // Up to a quarter more, so that steps that failed together do not return together.
  const dueAt = parts.clock.now() + Math.ceil(backoffMs * (1 + parts.random() / 4));
  const next = { ...effect, attempt: attempt + 1, redeliveries: 0, epoch: undefined, dueAt };
  await revise(parts, next, abort);
}

function callHandler(
  clock: Clock,
  handler: StepHandler,
  { key, attempt, address, name, input }: Effect,
  timeoutMs: number,
  abort: AbortSignal,
): Promise<Result> {
  const controller = new AbortController();
  const { signal } = controller;
  return new Promise((resolve) => {
    const finish = (result?: Result): void => {
      cancelAlarm();
      abort.removeEventListener("abort", onAbort);
      if (result && !signal.aborted) resolve(result);
      else resolve({ failure: toFailure(signal.reason), isFinal: false });
    };
    const stop = (reason: unknown): void => {
      if (signal.aborted) return;
      cancelAlarm();
      cancelAlarm = clock.after(abortGraceMs, () => finish());
      controller.abort(reason);
    };
    const onAbort = (): void => stop(abort.reason);
    let cancelAlarm: Cancel = clock.after(timeoutMs, () => {
      stop(new BerthError("step-timeout", `The step "${name}" took over ${timeoutMs} ms.`));
    });
    abort.addEventListener("abort", onAbort);

    const call = async (): Promise<Result> => {
      const output = await handler(fromOptionalJson(input), { key, attempt, signal, address });
      return { output: toOptionalJson(output, `The step ${name}'s output`) };
    };
    call().then(finish, (thrown) => {
      finish({ failure: storableFailure(thrown), isFinal: thrown instanceof BerthError });
    });
  });
}

async function revise(parts: StepParts, effect: Effect, abort: AbortSignal): Promise<void> {
  while (!abort.aborted) {
    try {
      return await parts.committer.commit((changes) => changes.revised.push(effect));
    } catch {
      // The committer has reported why.
      await new Promise<void>((resolve) => parts.clock.after(recoveryDelayMs, resolve));
    }
  }
}
