import { statSync } from "node:fs";
import { basename, join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { Argument, type Command, Option } from "commander";
import { toFailure } from "../../../actors/error.ts";
import type { Transferred } from "../../../http/client/transfer.ts";
import type { Client, Output } from "../../../http/client.ts";
import { usageError } from "../fields.ts";
import { note, report } from "../terminal/output.ts";
import { whileWaiting } from "../terminal/progress.ts";
import { abortingOnInterrupt } from "./interrupt.ts";
import { repoArgument, subcommand } from "./subcommand.ts";
import {
  attachingIfNeeded,
  openThread,
  type Thread,
  type ThreadFlags,
  threadOption,
} from "./thread-call.ts";

interface CopyFlags extends ThreadFlags {
  exclude?: string[];
  keepOutsideLinks?: boolean;
}

interface Copy {
  client: Client;
  thread: Thread;
  local: string;
  remote: string;
  flags: CopyFlags;
}

const examples = `
Examples:
  berth cp shop -t fix ./fixtures :test     becomes test/fixtures, since test is a folder
  berth cp shop -t fix :dist/. ./public     copies what dist holds
  berth cp shop -t fix :dist - | tar -t     a folder on stdout is a tar`;

export function excludeOption(more = ""): Option {
  const description = `Leave out files and folders of this name. It may be repeated${more}`;
  return new Option("--exclude <name>", description).argParser((name, names: string[] = []) => [
    ...names,
    name.replace(/\/$/, ""),
  ]);
}

export function addCopyCommand(program: Command): void {
  subcommand(program, "cp", "Copy a file or folder into a thread's workspace, or out of it", [
    repoArgument(),
    new Argument("<from>", "A local path, :path in the workspace, or - for stdin"),
    new Argument("<to>", "A local path, :path in the workspace, or - for stdout"),
    threadOption(),
    excludeOption(),
    new Option("--keep-outside-links", "Also download symlinks that lead out of the folder"),
  ])
    .addHelpText("after", examples)
    .action(copy);
}

async function copy(repo: string, from: string, to: string, flags: CopyFlags): Promise<void> {
  const isUpload = to.startsWith(":");
  const [local, marked] = isUpload ? [from, to] : [to, from];
  if (local === "" || local.startsWith(":") || !marked.startsWith(":")) {
    throw usageError(
      "Give one local path, and one in the workspace after a colon: ./a.txt :src/a.txt.",
    );
  }
  const job = { ...(await openThread(repo, flags)), local, remote: marked.slice(1) || ".", flags };
  if (to === "-") return print(job);
  const copied = await abortingOnInterrupt((signal) =>
    whileWaiting("copy", isUpload ? upload(job, signal) : download(job, signal)),
  );
  const why = isUpload
    ? "it is a socket, FIFO or device"
    : "it leads out of the folder. --keep-outside-links copies it";
  for (const path of copied.skipped) note(`Left out ${JSON.stringify(path)}: ${why}.`);
  report(flags, copied, `Copied ${copied.bytes} bytes to ${copied.to}.`);
}

/** As with cp, a copy goes into a folder under its own name. `folder/.` has none. */
function nameOf(path: string): string {
  return basename(path) === ".." ? "." : basename(path);
}

async function upload(job: Copy, signal: AbortSignal): Promise<Transferred & { to: string }> {
  const { client, thread, local, remote, flags } = job;
  const present = await attachingIfNeeded(client, thread, () => describe(job)).catch((error) => {
    if (toFailure(error).code !== "file-not-found") throw error;
  });
  if (local === "-") {
    const input = { ...thread, path: remote, content: process.stdin };
    const { bytes } = await client.upload(input, { signal }).finally(() => process.stdin.destroy());
    return { bytes, skipped: [], to: `:${remote}` };
  }
  const isInto = present?.kind === "folder" || remote.endsWith("/");
  const path = isInto ? posix.join(present?.path ?? remote, nameOf(local)) : remote;
  const { uploadPath } = await import("../../../http/client/transfer.ts");
  const options = { exclude: flags.exclude, signal };
  return { ...(await uploadPath(client, thread, local, path, options)), to: `:${path}` };
}

async function download(job: Copy, signal: AbortSignal): Promise<Transferred & { to: string }> {
  const { client, thread, local, remote, flags } = job;
  const isInto = local.endsWith("/") || statSync(local, { throwIfNoEntry: false })?.isDirectory();
  const to = isInto ? join(local, nameOf(remote)) : local;
  const { downloadPath } = await import("../../../http/client/transfer.ts");
  const options = { exclude: flags.exclude, keepsOutsideLinks: flags.keepOutsideLinks, signal };
  return { ...(await downloadPath(client, thread, remote, to, options)), to };
}

async function print(job: Copy): Promise<void> {
  const { client, thread, remote: path, flags } = job;
  if ((await describe(job)).kind !== "folder")
    return toStdout(client.download({ ...thread, path }));
  if (process.stdout.isTTY)
    throw usageError("A tar is not for a terminal. Pipe it, or name a folder.");
  return toStdout(client.downloadFolder({ ...thread, path, exclude: flags.exclude }));
}

function describe({ client, thread, remote }: Copy): Promise<Output<"statFile">> {
  return client.statFile({ ...thread, path: remote, follow: true });
}

/** A reader that has left, such as `head`, is no failure. */
export async function toStdout(content: AsyncIterable<Uint8Array | string>): Promise<void> {
  await pipeline(content, process.stdout, { end: false }).catch((error) => {
    if ((error as NodeJS.ErrnoException).code !== "EPIPE") throw error;
  });
}
