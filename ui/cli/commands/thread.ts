import type { Command } from "commander";
import type { Input, Output } from "../../../http/client.ts";
import { operations } from "../../../http/contract/operations.ts";
import { connect } from "../connect.ts";
import { inputOption } from "../fields.ts";
import { findRepository } from "../repository/find.ts";
import { note, report } from "../terminal/output.ts";
import { whileWaiting } from "../terminal/progress.ts";
import { shortSha, table } from "../terminal/table.ts";
import { addFileCommands } from "./files.ts";
import { type CommonFlags, repoArgument, subcommand } from "./subcommand.ts";
import {
  attach,
  noteSalvage,
  openThread,
  refOption,
  type ThreadFlags,
  threadOption,
} from "./thread-call.ts";

type AttachFlags = ThreadFlags &
  Pick<Input<"attach">, "sha" | "readonly" | "reuse" | "restore"> & { ref?: string };

export function addThreadCommands(program: Command): void {
  const { attach, detach } = operations;
  const thread = subcommand(
    program,
    "thread",
    "List, attach and detach threads, and reach their files",
  );
  subcommand(thread, "list", "List the threads", [repoArgument("[repo]")]).action(listThreads);
  subcommand(thread, "attach", attach.summary, [
    repoArgument(),
    threadOption(),
    refOption(),
    inputOption(attach, "sha", { valueName: "commit" }),
    inputOption(attach, "readonly"),
    inputOption(attach, "reuse"),
    inputOption(attach, "restore", { valueName: "id" }),
  ]).action(attachThread);
  subcommand(thread, "detach", detach.summary, [
    repoArgument(),
    threadOption(),
    inputOption(detach, "force"),
  ]).action(detachThread);
  addFileCommands(thread);
}

async function listThreads(repo: string | undefined, flags: CommonFlags): Promise<void> {
  const { client } = await connect(flags);
  const resource = repo && (await findRepository(client, repo));
  const threads: Output<"threads">["threads"] = [];
  let after: string | undefined;
  do {
    const page = await client.threads({ resource, after });
    threads.push(...page.threads);
    after = page.next;
  } while (after);

  const heading = ["REPOSITORY", "THREAD", "STATE", "REF", "COMMIT", "SALVAGED", "UPDATED"];
  const rows = threads.map((thread) => [
    thread.resource,
    thread.threadKey,
    stateOf(thread),
    thread.ref,
    shortSha(thread.sha),
    thread.salvaged,
    thread.updatedAt.replace(/\.\d+/, ""),
  ]);
  const none = "No threads yet. Start one with `berth exec <repo> --thread <name> -- <command>`.";
  report(flags, { threads }, rows.length > 0 ? table([heading, ...rows]) : none);
  if (!flags.json && threads.some(({ salvaged }) => salvaged)) {
    note("Restore salvaged work with `berth thread attach <repo> --thread <name> --restore <id>`.");
  }
}

function stateOf({ state, asleep, evictedWhy }: Output<"threads">["threads"][number]): string {
  if (asleep) return "asleep";
  return state === "detached" && evictedWhy && evictedWhy !== "detach"
    ? `evicted (${evictedWhy})`
    : state;
}

async function attachThread(repo: string, flags: AttachFlags): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  const { ref: refHint, sha, readonly, reuse, restore } = flags;
  const answer = await attach(client, { ...thread, refHint, sha, readonly, reuse, restore });
  const workspace = answer.recreated ? "a new workspace" : "its workspace";
  const at = `${answer.ref} (${shortSha(answer.sha)})`;
  report(flags, answer, `${thread.threadKey} has ${workspace} at ${at}.`);
}

async function detachThread(repo: string, flags: ThreadFlags & { force?: boolean }): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  const answer = await whileWaiting("detach", client.detach({ ...thread, force: flags.force }));
  const outcome = answer.released ? "is detached." : `was not detached: ${answer.reason}`;
  report(flags, answer, `${thread.threadKey} ${outcome}`);
  noteSalvage(thread, answer.salvaged);
  if (answer.salvagedCheckpoints) note("Its checkpoints were salvaged. See `berth salvage list`.");
  if (!answer.released) process.exitCode = 1;
}
