import { Argument, type Command, Option } from "commander";
import { BerthError } from "../../../actors/error.ts";
import type { Input, Output } from "../../../http/client.ts";
import { operations } from "../../../http/contract/operations.ts";
import { Command as Running } from "../../../http/sdk/commands/command.ts";
import { start } from "../../../http/sdk/commands/start.ts";
import { checked, usageError } from "../fields.ts";
import { showEvents } from "../terminal/command-output.ts";
import { note, report } from "../terminal/output.ts";
import { table } from "../terminal/table.ts";
import { durationOption } from "./duration.ts";
import { type LaunchFlags, launchOptions, prepareLaunch } from "./launch.ts";
import { repoArgument, subcommand } from "./subcommand.ts";
import { linkTo, openThread, patient, type ThreadFlags, threadOption } from "./thread-call.ts";

type Process = Output<"processes">["processes"][number];
type KillFlags = ThreadFlags & Pick<Input<"kill">, "signal"> & { all?: boolean };

const idHelp = "The command, as `berth spawn` and `berth ps` name it";

export function addProcessCommands(program: Command): void {
  const { processes, kill, hardStop } = operations;
  subcommand(program, "spawn", "Start a command in the background, and print its id", [
    repoArgument(),
    new Argument("<command...>", "A program and its arguments, or one line of bash"),
    ...launchOptions(),
    durationOption(operations.start.input.shape.timeoutMs),
  ])
    .usage("<repo> --thread <name> [options] -- <command...>")
    .action(spawn);
  subcommand(program, "ps", processes.summary, [repoArgument(), threadOption()]).action(list);
  subcommand(program, "logs", "Print a command's output", [
    repoArgument(),
    new Argument("<id>", idHelp),
    threadOption(),
    new Option("-f, --follow", "Go on until it ends, and exit with its code"),
  ]).action(printLogs);
  subcommand(program, "kill", kill.summary, [
    repoArgument(),
    new Argument("[id]", idHelp),
    threadOption(),
    new Option("-s, --signal <name>", "Such as TERM or INT (default: KILL)").argParser((name) =>
      checked(kill.input.shape.signal, name.toUpperCase().replace(/^(SIG)?/, "SIG"), "--signal"),
    ),
    new Option("--all", hardStop.summary).conflicts("signal"),
  ]).action(killCommand);
}

async function spawn(repo: string, words: string[], flags: LaunchFlags): Promise<void> {
  const { client, thread, launch } = await prepareLaunch(repo, words, flags);
  const { id } = await start(linkTo(client, thread), launch);
  report(flags, { execId: id }, id);
}

async function list(repo: string, flags: ThreadFlags): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  const answer = await client.processes(thread);
  const rows = answer.processes.map((process) => [
    process.execId,
    process.terminal ? "terminal" : process.background ? "background" : "foreground",
    stateOf(process),
    process.startedAt.replace(/\.\d+/, ""),
    process.command.length > 80 ? `${process.command.slice(0, 79)}…` : process.command,
  ]);
  const heading = ["ID", "KIND", "STATE", "STARTED", "COMMAND"];
  const none = `Nothing runs in ${thread.threadKey}.`;
  report(flags, answer, rows.length > 0 ? table([heading, ...rows]) : none);
}

function stateOf({ state, exitCode }: Process): string {
  if (state === "running") return state;
  return `exited ${exitCode}${state === "lingering" ? ", left processes" : ""}`;
}

async function printLogs(
  repo: string,
  execId: string,
  flags: ThreadFlags & { follow?: boolean },
): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  // A reader that has left, such as `head`, wants no more.
  process.stdout.once("error", () => process.exit());
  const events = new Running(patient(client), thread, execId).events({
    follow: flags.follow ?? false,
  });
  if (flags.json) {
    for await (const event of events) {
      const data = "data" in event ? Buffer.from(event.data).toString("base64") : undefined;
      report(flags, { ...event, data }, "");
    }
    return;
  }
  const outcome = await showEvents(events);
  if (flags.follow) process.exitCode = outcome?.exitCode;
  else if (outcome) note(`berth: The command has exited with ${outcome.exitCode}.`);
}

async function killCommand(
  repo: string,
  execId: string | undefined,
  flags: KillFlags,
): Promise<void> {
  if (Boolean(execId) === Boolean(flags.all)) throw usageError("Give either an id or --all.");
  const { client, thread } = await openThread(repo, flags);
  if (!execId) {
    const answer = await client.hardStop(thread);
    return report(flags, answer, `Nothing runs in ${thread.threadKey} now. Its files are kept.`);
  }
  const answer = await client.kill({ ...thread, execId, signal: flags.signal });
  if (!answer.found) throw notRunning(execId);
  report(flags, answer, "");
}

export function notRunning(execId: string): BerthError {
  return new BerthError("not-running", `${execId} is not running. \`berth ps\` lists what is.`);
}
