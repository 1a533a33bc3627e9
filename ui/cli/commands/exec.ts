import { Argument, type Command, Option } from "commander";
import { execTimeoutMs } from "../../../http/contract/limits.ts";
import { operations } from "../../../http/contract/operations.ts";
import { execute } from "../../../http/sdk/commands/execute.ts";
import { type CommandEvent, collect, type Exit } from "../../../http/sdk/commands/output.ts";
import { showEvents } from "../terminal/command-output.ts";
import { note, report } from "../terminal/output.ts";
import { duration, durationOption } from "./duration.ts";
import { killingOnInterrupt } from "./interrupt.ts";
import { type LaunchFlags, launchOptions, prepareLaunch } from "./launch.ts";
import { addProcessCommands } from "./processes.ts";
import { addShellCommand } from "./shell.ts";
import { repoArgument, subcommand } from "./subcommand.ts";
import { linkTo } from "./thread-call.ts";

type ExecFlags = LaunchFlags & { stdin?: boolean };

const notes = `
Examples:
  berth exec jshttp/vary --thread fix-login -- npm test
  berth exec . --thread fix-login -- 'git log --oneline | head -3'
  git diff | berth exec . --thread fix-login --stdin -- git apply

Exits with the command's code: 124 at the time limit, 125 if Berth itself failed.`;

export function addExecCommand(program: Command): void {
  const { exec } = operations;
  subcommand(program, "exec", exec.summary, [
    repoArgument(),
    new Argument("<command...>", "A program and its arguments, or one line of bash"),
    ...launchOptions(),
    new Option("-i, --stdin", "Pass your stdin on to the command"),
    durationOption(exec.input.shape.timeoutMs),
  ])
    .usage("<repo> --thread <name> [options] -- <command...>")
    .addHelpText("after", notes)
    .action(run);
  addShellCommand(program);
  addProcessCommands(program);
}

async function run(repo: string, words: string[], flags: ExecFlags): Promise<void> {
  const { client, thread, launch } = await prepareLaunch(repo, words, flags);
  const stdin = flags.stdin ? process.stdin : undefined;
  const events = execute(linkTo(client, thread), { ...launch, stdin });
  const { exitCode, timedOut } = await killingOnInterrupt(
    () => (flags.json ? reportWhole(events) : (showEvents(events) as Promise<Exit>)),
    () => client.kill({ ...thread, execId: launch.execId }),
  );
  if (timedOut) {
    const limit = duration(flags.timeout ?? execTimeoutMs);
    note(`berth: The command was killed at its time limit of ${limit}. Change it with --timeout.`);
  }
  process.exitCode = exitCode;
}

async function reportWhole(events: AsyncIterable<CommandEvent>): Promise<Exit> {
  const answer = await collect(events);
  report({ json: true }, answer, "");
  return answer as Exit;
}
