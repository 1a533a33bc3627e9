import { createWriteStream, existsSync, statSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { Argument, type Command, Option } from "commander";
import { BerthError, toFailure } from "../../../actors/error.ts";
import type { Client, Output } from "../../../http/client.ts";
import { operations } from "../../../http/contract/operations.ts";
import { salvageId } from "../../../http/contract/salvage.ts";
import { connect } from "../connect.ts";
import { checked, usageError } from "../fields.ts";
import { absolutePath } from "../paths.ts";
import { findRepository } from "../repository/find.ts";
import { resourceOf, sourceOf } from "../repository/source.ts";
import { note, report } from "../terminal/output.ts";
import { whileWaiting } from "../terminal/progress.ts";
import { shortSha, table } from "../terminal/table.ts";
import { abortingOnInterrupt } from "./interrupt.ts";
import { type CommonFlags, repoArgument, subcommand } from "./subcommand.ts";
import { attach, type ThreadFlags, threadOption } from "./thread-call.ts";

type Salvage = Output<"salvages">["salvages"][number];

export function addSalvageCommands(program: Command): void {
  const { salvages, exportSalvage } = operations;
  const salvage = subcommand(program, "salvage", "Get back the work of removed workspaces");
  const which = () => [
    new Argument("[repo]", "The repository. It may be left out if the token may list salvages"),
    new Argument("[id]", "As `berth salvage list` shows it"),
  ];
  const thread = threadOption();
  thread.description = "The thread to restore into (default: cli:salvage-<id>)";

  subcommand(salvage, "list", salvages.summary, [repoArgument("[repo]")]).action(list);
  subcommand(salvage, "restore", "Bring salvaged work back into a thread", [...which(), thread])
    .usage("[repo] <id> [options]")
    .action(restore);
  subcommand(salvage, "export", exportSalvage.summary, [
    ...which(),
    new Option("-o, --output <file>", "A new file, a folder, or - (default: ./salvage-<id>.tar)"),
  ])
    .usage("[repo] <id> [options]")
    .action(download);
}

async function list(repo: string | undefined, flags: CommonFlags): Promise<void> {
  const { client } = await connect(flags);
  const resource = repo && (await findOwner(client, repo));
  const salvages = await allSalvages(client, resource);
  if (salvages.length === 0)
    return report(flags, { salvages }, `${resource ?? "This server"} has no salvaged work.`);

  const rows = salvages.map(({ leftBehind, ...salvage }) => [
    salvage.id,
    salvage.checkpoint ? `${salvage.threadKey} at ${salvage.checkpoint}` : salvage.threadKey,
    salvage.ref,
    leftBehind?.uncommittedChanges,
    leftBehind?.unpushedCommits,
    salvage.createdAt.replace(/\.\d+/, ""),
    salvage.expiresAt.slice(0, 10),
    salvage.resource,
  ]);
  const head = ["ID", "THREAD", "REF", "CHANGES", "COMMITS", "SAVED", "EXPIRES", "REPOSITORY"];
  report(flags, { salvages }, table([head, ...rows]));
  if (!flags.json) note("Get one back with `berth salvage restore <id>` or `export <id>`.");
}

async function restore(first: string, second: string, flags: ThreadFlags): Promise<void> {
  const { client, resource, id } = await findSalvage(first, second, flags);
  // Not the thread that it came from, whose present workspace this would replace.
  const threadKey = flags.thread ?? `cli:salvage-${id}`;
  const answer = await attach(client, { resource, threadKey, restore: id }).catch((error) => {
    if (toFailure(error).code !== "not-onboarded") throw error;
    const advice = `Onboard it again, or take the work out with \`berth salvage export ${id}\`.`;
    throw new BerthError("not-onboarded", `${resource} is not onboarded. ${advice}`);
  });
  const place = `${answer.ref} (${shortSha(answer.sha)})`;
  report(flags, { resource, threadKey, ...answer }, `Restored into ${threadKey}, on ${place}.`);
  if (!flags.json) note(`Look at it with: berth exec ${resource} -t ${threadKey} -- git status`);
}

async function download(
  first: string,
  second: string,
  flags: CommonFlags & { output?: string },
): Promise<void> {
  if (flags.output === "-" && process.stdout.isTTY)
    throw usageError("A tar is not for a terminal. Pipe it, or name a file with --output.");
  const { client, resource, id } = await findSalvage(first, second, flags);
  if (flags.output === "-")
    return pipeline(client.exportSalvage({ resource, id }), process.stdout, { end: false });

  const given = absolutePath(flags.output ?? ".");
  const isFolder = statSync(given, { throwIfNoEntry: false })?.isDirectory();
  const file = isFolder ? join(given, `salvage-${id}.tar`) : given;
  if (existsSync(file)) throw usageError(`${file} exists. Name another file with --output.`);
  await abortingOnInterrupt((signal) =>
    whileWaiting("export", writeWhole(file, client.exportSalvage({ resource, id }, { signal }))),
  );
  report(flags, { resource, id, file }, `Wrote ${file}.`);
  if (!flags.json) note(`Unpack it with \`tar -xf\`, then run: sh salvage-${id}/restore.sh`);
}

/** The file appears only once it is whole. It is private, since it holds files such as `.env`. */
async function writeWhole(file: string, content: AsyncIterable<Uint8Array>): Promise<void> {
  const partial = `${file}.${process.pid}.partial`;
  try {
    await pipeline(content, createWriteStream(partial, { flags: "wx", mode: 0o600, flush: true }));
    await rename(partial, file);
  } catch (error) {
    const { syscall, code } = error as NodeJS.ErrnoException;
    if (!syscall) throw error;
    const advice = "Check its folder and the free space there.";
    throw new BerthError("export-failed", `${file} was not written (${code}). ${advice}`);
  } finally {
    await rm(partial, { force: true }).catch(() => {});
  }
}

async function findSalvage(
  first: string | undefined,
  second: string | undefined,
  flags: CommonFlags,
): Promise<{ client: Client; resource: string; id: string }> {
  if (!first) throw usageError("Name the work by its id. `berth salvage list` shows the ids.");
  const id = checked(salvageId, (second ?? first).trim().toLowerCase(), `"${second ?? first}"`);
  const { client } = await connect(flags);
  if (second) return { client, id, resource: await findOwner(client, first) };
  const salvages = await allSalvages(client).catch((error) => {
    if (toFailure(error).code !== "forbidden") throw error;
    throw usageError(`This token may not list salvages. Write repo:<owner>/<name> before ${id}.`);
  });
  const resource = salvages.find((salvage) => salvage.id === id)?.resource;
  if (resource) return { client, id, resource };
  const message = `There is no salvaged work "${id}", or it has expired. See \`berth salvage list\`.`;
  throw new BerthError("unknown-salvage", message);
}

/** A repository that was offboarded is still known by the work that it left. */
function findOwner(client: Client, text: string): Promise<string> {
  return findRepository(client, text).catch(async (error) => {
    if (toFailure(error).code !== "not-onboarded") throw error;
    const owners = [...new Set((await allSalvages(client)).map(({ resource }) => resource))];
    const [owner, other] = owners.filter(
      (name) => name === resourceOf(sourceOf(text)) || name.endsWith(`/${text.toLowerCase()}`),
    );
    if (owner && !other) return owner;
    const advice = "`berth salvage list` shows all salvaged work, and whose it is.";
    throw new BerthError("not-onboarded", `"${text}" is not onboarded. ${advice}`);
  });
}

async function allSalvages(client: Client, resource?: string): Promise<Salvage[]> {
  const all: Salvage[] = [];
  for (let after: string | undefined; ; ) {
    const { salvages, next } = await client.salvages({ resource, after });
    all.push(...salvages);
    if (!next) return all;
    after = next;
  }
}
