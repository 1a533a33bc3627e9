import { StringDecoder } from "node:string_decoder";
import { Argument, type Command, Option } from "commander";
import { operations } from "../../../http/contract/operations.ts";
import { inputOption } from "../fields.ts";
import { harmless, report } from "../terminal/output.ts";
import { shortSha, table } from "../terminal/table.ts";
import { toStdout } from "./cp.ts";
import { repoArgument, subcommand } from "./subcommand.ts";
import { openThread, type ThreadFlags, threadOption } from "./thread-call.ts";

export function addDiffCommand(program: Command): void {
  subcommand(program, "diff", "Print all of a thread's work as one patch", [
    repoArgument(),
    new Argument("[path]", "Only this file or folder"),
    threadOption(),
    inputOption(operations.diff, "base", { valueName: "commit" }),
    new Option("--stat", "List the files instead, as --json does"),
  ]).action(showDiff);
}

async function showDiff(
  repo: string,
  path: string | undefined,
  flags: ThreadFlags & { base?: string; stat?: boolean },
): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  const input = { ...thread, path, base: flags.base };
  if (!flags.stat && !flags.json) {
    return toStdout(process.stdout.isTTY ? forTerminal(client.diff(input)) : client.diff(input));
  }
  const answer = await client.changes(input);
  const rows = answer.files.map(({ status, additions, deletions, from, path }) => [
    status,
    additions === null ? "binary" : `+${additions} -${deletions}`,
    from ? `${from} -> ${path}` : path,
  ]);
  report(flags, answer, table(rows) || `Nothing differs from ${shortSha(answer.base)}.`);
}

async function* forTerminal(patch: AsyncIterable<Uint8Array>): AsyncGenerator<string, void> {
  const decoder = new StringDecoder();
  for await (const chunk of patch) yield harmless(decoder.write(Buffer.from(chunk)));
}
