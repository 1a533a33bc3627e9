import { createReadStream } from "node:fs";
import { Argument, type Command } from "commander";
import { BerthError } from "../../../actors/error.ts";
import { maxFileBytes } from "../../../http/contract/limits.ts";
import { operations } from "../../../http/contract/operations.ts";
import { inputOption, usageError } from "../fields.ts";
import { note, report } from "../terminal/output.ts";
import { repoArgument, subcommand } from "./subcommand.ts";
import { attachingIfNeeded, openThread, type ThreadFlags, threadOption } from "./thread-call.ts";

const limit = `${maxFileBytes / 1024} KB`;

export function addFileCommands(thread: Command): void {
  const { read, write } = operations;
  const pathArgument = () => new Argument("<path>", read.input.shape.path.description);
  subcommand(thread, "read", `Print a file of up to ${limit}`, [
    repoArgument(),
    pathArgument(),
    threadOption(),
    inputOption(read, "encoding", { valueName: "name" }),
  ]).action(readFile);
  subcommand(thread, "write", write.summary, [
    repoArgument(),
    pathArgument(),
    new Argument("[file]", "The local file to copy; stdin by default"),
    threadOption(),
  ]).action(writeFile);
}

async function readFile(
  repo: string,
  path: string,
  flags: ThreadFlags & { encoding?: "utf8" | "base64" },
): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  if (flags.json) {
    return report(flags, await client.read({ ...thread, path, encoding: flags.encoding }), "");
  }
  const { content, truncated } = await client.read({ ...thread, path, encoding: "base64" });
  if (truncated) {
    throw new BerthError(
      "file-too-large",
      `${path} is over ${limit}. Get all of it with \`berth cp\`.`,
    );
  }
  process.stdout.write(
    flags.encoding === "base64" ? `${content}\n` : Buffer.from(content, "base64"),
  );
}

async function writeFile(
  repo: string,
  path: string,
  file: string | undefined,
  flags: ThreadFlags,
): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  const content = (await contentOf(file)).toString("base64");
  const answer = await attachingIfNeeded(client, thread, () =>
    client.write({ ...thread, path, content, encoding: "base64" }),
  );
  report(flags, answer, `Wrote ${answer.bytes} bytes to ${path}.`);
}

/** Stops reading at the limit, so that an endless input is refused too. */
async function contentOf(file = "-"): Promise<Buffer> {
  if (file === "-" && process.stdin.isTTY) note("Type the file's content, then Ctrl-D.");
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of file === "-" ? process.stdin : createReadStream(file)) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > maxFileBytes) break;
    }
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw usageError(`The local file "${file}" cannot be read (${code}). Check its path.`);
  }
  if (bytes <= maxFileBytes) return Buffer.concat(chunks);
  throw new BerthError(
    "file-too-large",
    `The content is over ${limit}. Send it with \`berth cp\`.`,
  );
}
