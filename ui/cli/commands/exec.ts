import { randomUUID } from "node:crypto";
import { Argument, type Command, Option } from "commander";
import type { Client, Input } from "../../../http/client.ts";
import { command as commandField } from "../../../http/contract/fields.ts";
import { execTimeoutMs } from "../../../http/contract/limits.ts";
import { operations } from "../../../http/contract/operations.ts";
import { checked, usageError } from "../fields.ts";
import { showOutput } from "../terminal/command-output.ts";
import { note, report } from "../terminal/output.ts";
import { duration, durationOption } from "./duration.ts";
import { killingOnInterrupt } from "./interrupt.ts";
import { repoArgument, subcommand } from "./subcommand.ts";
import {
  attach,
  attachingIfNeeded,
  openThread,
  refOption,
  type ThreadFlags,
  threadOption,
} from "./thread-call.ts";

interface ExecFlags extends ThreadFlags {
  ref?: string;
  env?: Record<string, string>;
  timeout?: number;
}

interface Outcome {
  exitCode: number;
  timedOut: boolean;
}

const notes = `
Examples:
  berth exec jshttp/vary --thread fix-login -- npm test
  berth exec . --thread fix-login -- 'git log --oneline | head -3'

Exits with the command's code: 124 at the time limit, 125 if Berth itself failed.`;

export function addExecCommand(program: Command): void {
  const { exec } = operations;
  subcommand(program, "exec", exec.summary, [
    repoArgument(),
    new Argument("<command...>", "A program and its arguments, or one line of bash"),
    threadOption(),
    refOption(),
    new Option(
      "-e, --env <name=value>",
      "Set a variable; a bare name passes yours on; repeatable",
    ).argParser(withVariable),
    durationOption(exec.input.shape.timeoutMs),
  ])
    .usage("<repo> --thread <name> [options] -- <command...>")
    .addHelpText("after", notes)
    .action(execute);
}

async function execute(repo: string, words: string[], flags: ExecFlags): Promise<void> {
  const command = checked(commandField, bashLine(words), "The command");
  const { client, thread } = await openThread(repo, flags);
  if (flags.ref) await attach(client, { ...thread, refHint: flags.ref });

  const { exitCode, timedOut } = await attachingIfNeeded(client, thread, () => {
    const execution = { ...thread, execId: randomUUID() };
    const input = { ...execution, command, env: flags.env, timeoutMs: flags.timeout };
    return killingOnInterrupt(
      () => (flags.json ? runWhole(client, input) : runStreaming(client, input)),
      () => client.kill(execution),
    );
  });
  if (timedOut) {
    const limit = duration(flags.timeout ?? execTimeoutMs);
    note(`berth: The command was killed at its time limit of ${limit}. Change it with --timeout.`);
  }
  process.exitCode = exitCode;
}

async function runWhole(client: Client, input: Input<"exec">): Promise<Outcome> {
  const answer = await client.exec(input);
  report({ json: true }, answer, "");
  return answer;
}

async function runStreaming(client: Client, input: Input<"execStream">): Promise<Outcome> {
  let outcome: Outcome | undefined;
  for await (const event of client.execStream(input)) {
    if (event.type === "exit") outcome = event;
    else if (event.type !== "started") await showOutput(event);
  }
  // The client ends no stream without its last event.
  return outcome as Outcome;
}

/** One word is bash as it stands. Of several, each stays one argument. */
function bashLine(words: string[]): string {
  if (words.length === 1) return words.join("");
  const quoted = (word: string) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return words.map(quoted).join(" ");
}

function withVariable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, given] = /^([A-Za-z_]\w*)(?:=(.*))?$/s.exec(text) ?? [];
  if (!name)
    throw usageError("--env must look like NAME=value, with a name of letters, digits and _.");
  const value = given ?? process.env[name];
  if (value === undefined) throw usageError(`--env ${name} is not set here. Write ${name}=value.`);
  return { ...earlier, [name]: value };
}
