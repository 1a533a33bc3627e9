import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { Option } from "commander";
import type { z } from "zod";
import type { Client, Input } from "../../../http/client.ts";
import { identity } from "../../../http/contract/commands.ts";
import { command as commandField } from "../../../http/contract/fields.ts";
import { checked, usageError } from "../fields.ts";
import {
  attach,
  openThread,
  refOption,
  type Thread,
  type ThreadFlags,
  threadOption,
} from "./thread-call.ts";

type Identity = z.infer<typeof identity>;

export interface LaunchFlags extends ThreadFlags {
  ref?: string;
  env?: Record<string, string>;
  author?: Identity;
  timeout?: number;
}

export type Launch = Input<"exec"> & { execId: string };

/** What `exec`, `spawn` and `shell` have in common. */
export function launchOptions(): Option[] {
  return [
    threadOption(),
    refOption(),
    new Option(
      "-e, --env <name=value>",
      "Set a variable; a bare name passes yours on; repeatable",
    ).argParser(withVariable),
    new Option(
      "--author <name and email>",
      'Who its commits are by, as "Ada <ada@example.com>" (default: your git user)',
    ).argParser(parseAuthor),
  ];
}

export async function prepareLaunch(
  repo: string,
  words: string[],
  flags: LaunchFlags,
): Promise<{ client: Client; thread: Thread; launch: Launch }> {
  const command = checked(commandField, bashLine(words), "The command");
  const [{ client, thread }, author] = await Promise.all([
    openThread(repo, flags),
    flags.author ?? gitUser(),
  ]);
  if (flags.ref) await attach(client, { ...thread, refHint: flags.ref });
  const execId = randomBytes(6).toString("hex");
  const launch = { ...thread, execId, command, author, env: flags.env, timeoutMs: flags.timeout };
  return { client, thread, launch };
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

function identityIn(text: string): Identity | undefined {
  const [, name, email] = /^([^<>]*)<([^<>]*)>/.exec(text) ?? [];
  return identity.safeParse({ name, email }).data;
}

function parseAuthor(text: string): Identity {
  const author = identityIn(text);
  if (!author) throw usageError('--author must look like "Ada Lovelace <ada@example.com>".');
  return author;
}

/** Whom a commit made here would name. Nobody, if git would have to guess. */
function gitUser(): Promise<Identity | undefined> {
  const question = ["-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"];
  return new Promise((resolve) => {
    execFile("git", question, (_, answer) => resolve(identityIn(answer)));
  });
}
