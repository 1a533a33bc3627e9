import { setTimeout as sleep } from "node:timers/promises";
import { exitCodeFor, note } from "../terminal/output.ts";

const interrupts = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
const killAgainMs = 250;
const killTimeoutMs = 5000;

/**
 * Waits for a command that runs elsewhere. What would have ended a local one (Ctrl-C, a kill, a
 * reader that has left) kills it there, and then ends this process as that signal would.
 */
export async function killingOnInterrupt<Result extends object>(
  run: () => Promise<Result>,
  kill: () => Promise<unknown>,
): Promise<Result> {
  let interrupt: (signal: NodeJS.Signals) => void = () => {};
  const interrupted = new Promise<NodeJS.Signals>((resolve) => {
    interrupt = resolve;
  });
  const onBrokenOutput = () => interrupt("SIGPIPE");
  for (const signal of interrupts) process.on(signal, interrupt);
  for (const stream of [process.stdout, process.stderr]) stream.on("error", onBrokenOutput);
  try {
    const running = run();
    const first = await Promise.race([running, interrupted]);
    if (typeof first !== "string") return first;
    await killUntilEnded(running, kill);
    process.exit(exitCodeFor(first));
  } finally {
    for (const signal of interrupts) process.off(signal, interrupt);
    for (const stream of [process.stdout, process.stderr]) stream.off("error", onBrokenOutput);
  }
}

/** Lets local work clear up after an interrupt, and then ends this process as that signal would. */
export async function abortingOnInterrupt<Result>(
  run: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController();
  for (const name of interrupts) process.on(name, () => controller.abort(name));
  return run(controller.signal).catch((error) => {
    if (controller.signal.aborted) process.exit(exitCodeFor(controller.signal.reason));
    throw error;
  });
}

/** A kill that overtakes its command finds nothing to end, so it is repeated. */
async function killUntilEnded(
  running: Promise<unknown>,
  kill: () => Promise<unknown>,
): Promise<void> {
  const ended = Promise.allSettled([running]);
  for (let waitedMs = 0; waitedMs < killTimeoutMs; waitedMs += killAgainMs) {
    kill().catch(() => {});
    if (await Promise.race([ended, sleep(killAgainMs)])) return;
  }
  note("berth: The command's end is not confirmed. It may run on, up to its time limit.");
}
