import { Option } from "commander";
import { toFailure } from "../../../actors/error.ts";
import type { Client, Input, Output } from "../../../http/client.ts";
import { threadKey } from "../../../http/contract/fields.ts";
import { operations } from "../../../http/contract/operations.ts";
import { attach as attachPatiently } from "../../../http/sdk/attach.ts";
import { Connection } from "../../../http/sdk/connection.ts";
import { ThreadLink } from "../../../http/sdk/thread-link.ts";
import { connect } from "../connect.ts";
import { checked, inputOption, usageError } from "../fields.ts";
import { findRepository } from "../repository/find.ts";
import { note } from "../terminal/output.ts";
import { whileWaiting } from "../terminal/progress.ts";
import type { CommonFlags } from "./subcommand.ts";

export interface ThreadFlags extends CommonFlags {
  thread?: string;
}

export interface Thread {
  resource: string;
  threadKey: string;
}

export function threadOption(): Option {
  const description = "The thread (required). fix-login is short for cli:fix-login";
  return new Option("-t, --thread <name>", description).argParser((name) =>
    threadKeyOf(name, "--thread"),
  );
}

/** `what` is how the user gave it, for the error. */
export function threadKeyOf(name: string, what: string): string {
  return checked(threadKey, name.includes(":") ? name : `cli:${name}`, `${what} "${name}"`);
}

export function refOption(): Option {
  return inputOption(operations.attach, "refHint", { as: "ref", valueName: "branch" });
}

export async function openThread(
  repo: string,
  flags: ThreadFlags,
): Promise<{ client: Client; thread: Thread }> {
  // Commander checks required options first, and so would hide a mistyped --thread.
  if (!flags.thread) throw usageError("Name the thread, as in --thread fix-login.");
  const { client } = await connect(flags);
  const resource = await findRepository(client, repo);
  return { client, thread: { resource, threadKey: flags.thread } };
}

/** Waits out a server that is busy or restarting, and says so. */
export function patient(client: Client): Connection {
  return new Connection(client, { onNotice: ({ message }) => note(message) });
}

/** Attaches, at the repository's default branch if the thread has no ref yet, and cold if need be. */
export async function attach(client: Client, input: Input<"attach">): Promise<Output<"attach">> {
  const attaching = attachPatiently(patient(client), input, {});
  const answer = await whileWaiting("attach", attaching).catch((error: unknown) => {
    noteSalvage(input, toFailure(error).details?.salvaged as string | undefined);
    throw error;
  });
  if (answer.notice) note(answer.notice);
  noteSalvage(input, answer.salvaged);
  if (answer.cold) note(`This is a cold workspace, made without the resident. ${answer.cold}`);
  if (answer.installError) {
    const what = input.restore ? "The work is back" : "The checkout is there";
    note(`${what}, but without its dependencies. ${answer.installError}`);
  }
  if (answer.advanceError) note(`The workspace stays at ${answer.sha}. ${answer.advanceError}`);
  if (!answer.built) await noteStaleBuild(client, input.resource);
  return answer;
}

async function noteStaleBuild(client: Client, resource: string): Promise<void> {
  const { build } = (await client.status({ resource })).commands;
  if (build) note(`The build output is not of this checkout. Bring it up to date with: ${build}`);
}

/**
 * Its calls attach only if they must: an attach could move a workspace that is in use. Work that a
 * sweep salvaged is restored first, since the call was meant for that work.
 */
export function linkTo(client: Client, thread: Thread): ThreadLink {
  return new ThreadLink(patient(client), thread, {}, (input) => attach(client, input));
}

export function attachingIfNeeded<Result>(
  client: Client,
  thread: Thread,
  call: () => Promise<Result>,
): Promise<Result> {
  return linkTo(client, thread).call("never", call);
}

export function noteSalvage(thread: Thread, salvaged: string | undefined, how = "Restore"): void {
  if (!salvaged) return;
  note(
    `The work in ${thread.threadKey} was salvaged. ${how} it with:\n` +
      `  berth thread attach ${thread.resource} --thread ${thread.threadKey} --restore ${salvaged}`,
  );
}
