import { Argument, type Command, Option } from "commander";
import { Command as Running } from "../../../http/sdk/commands/command.ts";
import type { Offsets } from "../../../http/sdk/commands/output.ts";
import { start } from "../../../http/sdk/commands/start.ts";
import { usageError } from "../fields.ts";
import { showEvents } from "../terminal/command-output.ts";
import { enterRawMode, keystrokes, terminalSize } from "../terminal/keyboard.ts";
import { note } from "../terminal/output.ts";
import { killingOnInterrupt } from "./interrupt.ts";
import { type LaunchFlags, launchOptions, prepareLaunch } from "./launch.ts";
import { notRunning } from "./processes.ts";
import { repoArgument, subcommand } from "./subcommand.ts";
import { linkTo, openThread, patient, type Thread } from "./thread-call.ts";

type ShellFlags = LaunchFlags & { join?: string };

/** A terminal in a workspace, and where to go on with its screen. */
interface Session {
  thread: Thread;
  terminal: Running;
  from?: Offsets;
}

/** Enough of what went before to fill the screen of whoever joins. */
const replayedBytes = 8192;

const notes = `
Enter, then ~. leaves the shell running; --join takes it up again.
Exits with the shell's code, or 125 if Berth itself failed.`;

export function addShellCommand(program: Command): void {
  subcommand(program, "shell", "Open a terminal in a thread's workspace", [
    repoArgument(),
    new Argument("[command...]", "What to run on it, instead of bash"),
    ...launchOptions(),
    new Option("--join <id>", "Go back to a terminal that `berth ps` lists").conflicts([
      "ref",
      "env",
      "author",
    ]),
  ])
    .addHelpText("after", notes)
    .action(shell);
}

async function shell(repo: string, words: string[], flags: ShellFlags): Promise<void> {
  if (flags.join && words.length > 0) throw usageError("Give either a command or --join.");
  const session = await (flags.join ? join(repo, flags.join, flags) : open(repo, words, flags));
  const { thread, terminal } = session;
  const wayBack = `berth shell ${thread.resource} --thread ${thread.threadKey} --join ${terminal.id}`;
  const leaveRawMode = enterRawMode();
  const listening = new AbortController();
  let exitCode: number | undefined;
  try {
    ({ exitCode } = await killingOnInterrupt(
      () => converse(session, listening.signal),
      () => terminal.kill("SIGHUP", { waitMs: 0 }),
    ));
    process.exitCode = exitCode;
  } finally {
    leaveRawMode();
    listening.abort();
    process.stdin.destroy();
    if (exitCode === undefined) note(`\nThe shell was left as it is. Go back with:\n  ${wayBack}`);
  }
}

async function open(repo: string, words: string[], flags: ShellFlags): Promise<Session> {
  const command = words.length > 0 ? words : ["bash"];
  const { client, thread, launch } = await prepareLaunch(repo, command, flags);
  const input = { ...launch, terminal: terminalSize() };
  return { thread, terminal: await start(linkTo(client, thread), input) };
}

async function join(repo: string, execId: string, flags: ShellFlags): Promise<Session> {
  const { client, thread } = await openThread(repo, flags);
  const found = (await client.processes(thread)).processes.find((one) => one.execId === execId);
  if (found?.state !== "running") throw notRunning(execId);
  if (!found.terminal) throw usageError(`${execId} has no terminal. See it with \`berth logs\`.`);
  const terminal = new Running(patient(client), thread, execId, found.stdinOffset);
  await terminal.resize(terminalSize());
  const from = { stdout: Math.max(found.written.stdout - replayedBytes, 0) };
  return { thread, terminal, from };
}

/** Answers no exit code if the user left the shell running. */
function converse(session: Session, signal: AbortSignal): Promise<{ exitCode?: number }> {
  const { terminal, from } = session;
  // One at a time, so that the last size is the one that stays.
  let resizing: Promise<unknown> = Promise.resolve();
  process.stdout.on("resize", () => {
    resizing = resizing.then(() => terminal.resize(terminalSize(), { signal })).catch(() => {});
  });
  return new Promise((resolve, reject) => {
    const keys = keystrokes(() => resolve({}));
    showEvents(terminal.events({ from, signal })).then((exit) => resolve(exit ?? {}), reject);
    terminal.feed(keys, { signal }).catch(reject);
  });
}
