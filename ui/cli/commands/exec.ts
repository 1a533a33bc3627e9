import { Argument, type Command, Option } from "commander";
import type { Client } from "../../../http/client.ts";
import { execTimeoutMs } from "../../../http/contract/limits.ts";
import { operations } from "../../../http/contract/operations.ts";
import { type Outcome, showEvents } from "../terminal/command-output.ts";
import { note, report } from "../terminal/output.ts";
import { duration, durationOption } from "./duration.ts";
import { beside, forwardInput } from "./forward-input.ts";
import { killingOnInterrupt } from "./interrupt.ts";
import { type Launch, type LaunchFlags, launchOptions, prepareLaunch } from "./launch.ts";
import { addProcessCommands } from "./processes.ts";
import { addShellCommand } from "./shell.ts";
import { repoArgument, subcommand } from "./subcommand.ts";
import { attachingIfNeeded } from "./thread-call.ts";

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
    .action(execute);
  addShellCommand(program);
  addProcessCommands(program);
}

async function execute(repo: string, words: string[], flags: ExecFlags): Promise<void> {
  const { client, thread, launch } = await prepareLaunch(repo, words, flags);
  const run = flags.json ? runWhole : runStreaming;
  const { exitCode, timedOut } = await attachingIfNeeded(client, thread, () =>
    killingOnInterrupt(
      () => run(client, { ...launch, stdin: flags.stdin }),
      () => client.kill({ ...thread, execId: launch.execId }),
    ),
  );
  if (timedOut) {
    const limit = duration(flags.timeout ?? execTimeoutMs);
    note(`berth: The command was killed at its time limit of ${limit}. Change it with --timeout.`);
  }
  process.exitCode = exitCode;
}

/** A second call joins the command, since only a stream tells when it can take input. */
async function runWhole(client: Client, launch: Launch): Promise<Outcome> {
  if (launch.stdin) for await (const _ of client.execStream(launch)) break;
  const answer = await withInput(client, launch, client.exec(launch));
  report({ json: true }, answer, "");
  return answer;
}

async function runStreaming(client: Client, launch: Launch): Promise<Outcome> {
  const events = client.execStream(launch)[Symbol.asyncIterator]();
  await events.next();
  const shown = showEvents({ [Symbol.asyncIterator]: () => events });
  // The client ends no stream without its last event.
  return (await withInput(client, launch, shown)) as Outcome;
}

/** For a command that has started. */
function withInput<Result>(client: Client, launch: Launch, end: Promise<Result>): Promise<Result> {
  const { resource, threadKey, execId, stdin } = launch;
  if (!stdin) return end;
  const forwarding = forwardInput(client, { resource, threadKey, execId }, process.stdin);
  return beside(end, forwarding).finally(() => process.stdin.destroy());
}
