import { Argument, type Command, Option } from "commander";
import { BerthError } from "../../../actors/error.ts";
import type { Client, Output } from "../../../http/client.ts";
import { operations } from "../../../http/contract/operations.ts";
import { inputOption } from "../fields.ts";
import { note, oneLine, report } from "../terminal/output.ts";
import { table } from "../terminal/table.ts";
import { addCopyCommand, excludeOption, toStdout } from "./cp.ts";
import { addDiffCommand } from "./diff.ts";
import { repoArgument, subcommand } from "./subcommand.ts";
import {
  attachingIfNeeded,
  openThread,
  type Thread,
  type ThreadFlags,
  threadOption,
} from "./thread-call.ts";

type Entry = Output<"statFile">;

interface Flags extends ThreadFlags {
  exclude?: string[];
  depth?: number;
  recursive?: boolean;
  follow?: boolean;
  overwrite?: boolean;
}

interface Context {
  client: Client;
  thread: Thread;
  flags: Flags;
}

/** `berth cp`, `berth diff`, and `berth files` with its commands. */
export function addWorkspaceFileCommands(program: Command): void {
  const { listFiles, statFile, makeFolder, moveFile, removeFile, watchFiles } = operations;
  addCopyCommand(program);
  addDiffCommand(program);
  const files = subcommand(program, "files", "List, move, remove and watch a workspace's files");
  const path = (name = "<path>") => new Argument(name, "A path in the workspace");

  const add = (
    name: string,
    { summary }: { summary: string },
    parts: (Argument | Option)[],
    run: (context: Context, path: string, to: string) => Promise<void>,
  ): void => {
    const command = subcommand(files, name, summary, [repoArgument(), ...parts, threadOption()]);
    command.action(async () => {
      const flags = command.opts<Flags>();
      const [repo, first = ".", second] = command.processedArgs;
      await run({ ...(await openThread(repo, flags)), flags }, first, second);
    });
  };
  const recursive = (description: string) => new Option("-r, --recursive", description);
  const depth = inputOption(listFiles, "depth");
  add(
    "ls",
    listFiles,
    [path("[path]"), depth, recursive("List all levels"), excludeOption()],
    list,
  );
  add("stat", statFile, [path(), inputOption(statFile, "follow")], stat);
  add("mkdir", makeFolder, [path()], mkdir);
  add(
    "mv",
    moveFile,
    [path(), new Argument("<to>", "Its whole new path"), inputOption(moveFile, "overwrite")],
    move,
  );
  add("rm", removeFile, [path(), recursive("Also remove all that is in a folder")], remove);
  add(
    "watch",
    watchFiles,
    [path("[path]"), excludeOption(" (default: .git, node_modules)")],
    watch,
  );
}

function rowOf({ path, kind, mode, size, modifiedAt, target }: Entry): (string | number)[] {
  const name = kind === "folder" ? `${path}/` : target ? `${path} -> ${target}` : path;
  return [mode, size, modifiedAt.replace(/\.\d+/, ""), name];
}

async function list({ client, thread, flags }: Context, path: string): Promise<void> {
  const depth = flags.depth ?? (flags.recursive ? 2048 : 1);
  const input = { ...thread, path, depth, exclude: flags.exclude, limit: 10_000 };
  const entries: Entry[] = [];
  let after: string | undefined;
  do {
    const page = await client.listFiles({ ...input, after });
    if (flags.json) entries.push(...page.entries);
    else report(flags, page, table(page.entries.map(rowOf)));
    after = page.next;
  } while (after !== undefined);
  report(flags, { entries }, "");
}

async function stat({ client, thread, flags }: Context, path: string): Promise<void> {
  const entry = await client.statFile({ ...thread, path, follow: flags.follow });
  report(flags, entry, table([[entry.kind, ...rowOf(entry)]]));
}

async function mkdir({ client, thread, flags }: Context, path: string): Promise<void> {
  const entry = await attachingIfNeeded(client, thread, () =>
    client.makeFolder({ ...thread, path }),
  );
  report(flags, entry, `${entry.path} is a folder.`);
}

async function move({ client, thread, flags }: Context, path: string, to: string): Promise<void> {
  const input = { ...thread, path, to, overwrite: flags.overwrite };
  const entry = await attachingIfNeeded(client, thread, () => client.moveFile(input));
  report(flags, entry, `Moved ${path} to ${entry.path}.`);
}

async function remove({ client, thread, flags }: Context, path: string): Promise<void> {
  const input = { ...thread, path, recursive: flags.recursive };
  const answer = await attachingIfNeeded(client, thread, () => client.removeFile(input));
  report(flags, answer, answer.removed ? `Removed ${path}.` : `There is no ${path}.`);
}

const endings = {
  removed: "The folder was removed.",
  overflow: "Changes came faster than they were read, and some are lost. Watch it again.",
  stopped: "The sandbox has stopped. Watch again to start it.",
};

function watch({ client, thread, flags }: Context, path: string): Promise<void> {
  async function* lines(): AsyncGenerator<string, void> {
    for await (const event of client.watchFiles({ ...thread, path, exclude: flags.exclude })) {
      if (event.type === "end") throw new BerthError("watch-ended", endings[event.reason]);
      if (flags.json) yield `${JSON.stringify(event)}\n`;
      else if (event.type === "ready") note(`Watching ${path}. Ctrl-C ends it.`);
      else yield `${event.type} ${oneLine(event.path)}\n`;
    }
  }
  return toStdout(lines());
}
