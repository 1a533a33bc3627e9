import { randomUUID } from "node:crypto";
import { BerthError } from "../../../actors/error.ts";
import type { Input } from "../../contract/operations.ts";
import type { Patience } from "../connection.ts";
import { setbackOf } from "../setbacks.ts";
import type { ThreadCall, ThreadLink } from "../thread-link.ts";
import { abortable } from "../waiting.ts";
import { Command, type Stdin } from "./command.ts";
import { type CommandEvent, Cursor } from "./output.ts";

export type Execution = Omit<Input<"exec">, keyof ThreadCall | "stdin"> & { stdin?: Stdin };

/** Even with every character escaped, this much fits in a body beside the command. */
const maxInlineCharacters = 8000;

/** The caller who gives up waits this long for the kill, which then goes on without them. */
const killWaitMs = 2000;

/** Longer than a command waits in line for a slot. */
const killLimitMs = 15_000;

/**
 * Runs a command once, and gives each of its events once, whatever happens to the connection. A
 * caller who aborts, or leaves the loop, has it killed.
 */
export async function* execute(
  link: ThreadLink,
  { stdin, execId = randomUUID(), ...execution }: Execution,
  { signal, waitMs }: Patience = {},
): AsyncGenerator<CommandEvent> {
  const isInline = typeof stdin === "string" && stdin.length <= maxInlineCharacters;
  const input = {
    ...execution,
    execId,
    stdin: isInline ? stdin : stdin !== undefined || undefined,
  };
  const cursor = new Cursor();
  const givenUp = new AbortController();
  const closing = new AbortController();
  const leaving = signal ? AbortSignal.any([signal, givenUp.signal]) : givenUp.signal;
  let command: Command | undefined;

  const events = link.stream(
    "same-workspace",
    (api, thread, options) => {
      leaving.throwIfAborted();
      command = new Command(link.connection, thread, execId, 0);
      const { from } = cursor;
      return cursor.read(
        cursor.hasStarted
          ? api.logs({ ...thread, execId, from, follow: true }, options)
          : api.execStream({ ...thread, ...input }, options),
      );
    },
    { signal: closing.signal, waitMs },
  );

  let next: Promise<IteratorResult<CommandEvent>> | undefined;
  let mustKill = true;
  try {
    for (;;) {
      next = events.next();
      const { done, value: event } = await abortable(next, leaving);
      if (done) return;
      if (event.type === "exit") mustKill = false;
      if (event.type === "started" && command && stdin !== undefined && !isInline) {
        command.feed(stdin, { signal: closing.signal, waitMs }).catch((error) => {
          if (mustKill) givenUp.abort(error);
        });
      }
      yield event;
    }
  } catch (error) {
    if (leaving.aborted) throw error;
    mustKill = false;
    throw setbackOf(error) ? withId(error as BerthError, execId) : error;
  } finally {
    givenUp.abort();
    if (mustKill && command) {
      // A kill that overtook its command would find nothing.
      const started = cursor.hasStarted ? undefined : next;
      const killed = kill(command, started).finally(() => closing.abort());
      await abortable(killed, AbortSignal.timeout(killWaitMs)).catch(() => {});
    } else closing.abort();
  }
}

async function kill(command: Command, started: Promise<unknown> | undefined): Promise<void> {
  const signal = AbortSignal.timeout(killLimitMs);
  if (started) await abortable(started, signal).catch(() => {});
  await command.kill("SIGKILL", { signal, waitMs: killWaitMs });
}

/** The command may still run, and its id is the way back to it. */
function withId({ code, message, details, cause }: BerthError, execId: string): BerthError {
  return new BerthError(code, message, { details: { ...details, execId }, cause });
}
