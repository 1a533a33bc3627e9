import { Argument, type Command } from "commander";
import { BerthError } from "../../../actors/error.ts";
import { checkpointName } from "../../../http/contract/checkpoints.ts";
import { operations } from "../../../http/contract/operations.ts";
import { checked, inputOption } from "../fields.ts";
import { note, report } from "../terminal/output.ts";
import { whileWaiting } from "../terminal/progress.ts";
import { shortSha, table } from "../terminal/table.ts";
import { repoArgument, subcommand } from "./subcommand.ts";
import { openThread, type ThreadFlags, threadKeyOf, threadOption } from "./thread-call.ts";

export function addCheckpointCommands(program: Command): void {
  const { checkpoint, checkpoints, rollback, removeCheckpoint, fork } = operations;
  const group = subcommand(program, "checkpoint", "Save a thread's files, and roll back to them");
  const wanted = (): Argument => nameArgument("<checkpoint>", "Its name or id");
  subcommand(group, "create", checkpoint.summary, [
    repoArgument(),
    nameArgument("[name]", "A name to know it by"),
    threadOption(),
  ]).action(create);
  subcommand(group, "list", checkpoints.summary, [repoArgument(), threadOption()]).action(list);
  subcommand(group, "rollback", rollback.summary, [
    repoArgument(),
    wanted(),
    threadOption(),
    inputOption(rollback, "force"),
    inputOption(rollback, "discard"),
  ]).action(rollBack);
  subcommand(group, "remove", removeCheckpoint.summary, [
    repoArgument(),
    wanted(),
    threadOption(),
  ]).action(remove);
  subcommand(program, "fork", fork.summary, [
    repoArgument(),
    new Argument("<new-threads...>", "Their names, as for --thread"),
    threadOption(),
    inputOption(fork, "checkpoint", { valueName: "name" }),
  ]).action(forkThread);
}

function nameArgument(name: string, description: string): Argument {
  return new Argument(name, description).argParser((text) =>
    checked(checkpointName, text, `The checkpoint "${text}"`),
  );
}

async function create(repo: string, name: string | undefined, flags: ThreadFlags): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  const answer = await whileWaiting("checkpoint", client.checkpoint({ ...thread, name }));
  report(flags, answer, `${thread.threadKey} has the checkpoint ${name ?? answer.id}.`);
}

async function list(repo: string, flags: ThreadFlags): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  const answer = await client.checkpoints(thread);
  const rows = answer.checkpoints.map(({ id, name, undo, sha, bytes, createdAt }) => [
    id,
    undo ? "(before a rollback)" : name,
    shortSha(sha),
    `${(bytes / 2 ** 20).toFixed(1)} MB`,
    createdAt.replace(/\.\d+/, ""),
  ]);
  const heading = ["ID", "NAME", "COMMIT", "SIZE", "CREATED"];
  const none = `${thread.threadKey} has no checkpoints.`;
  report(flags, answer, rows.length > 0 ? table([heading, ...rows]) : none);
}

async function rollBack(
  repo: string,
  checkpoint: string,
  flags: ThreadFlags & { force?: boolean; discard?: boolean },
): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  const { force, discard } = flags;
  const rolling = client.rollback({ ...thread, checkpoint, force, discard });
  const answer = await whileWaiting("rollback", rolling);
  const { resource, threadKey } = thread;
  report(flags, answer, `${threadKey} is back at ${checkpoint}.`);
  if (flags.json || !answer.undo) return;
  note(`Undo this with: berth checkpoint rollback ${resource} ${answer.undo} -t ${threadKey}`);
}

async function remove(repo: string, checkpoint: string, flags: ThreadFlags): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  const answer = await whileWaiting("remove", client.removeCheckpoint({ ...thread, checkpoint }));
  if (answer.removed) return report(flags, answer, `The checkpoint ${checkpoint} is removed.`);
  const message = `${thread.threadKey} has no checkpoint "${checkpoint}". See \`berth checkpoint list\`.`;
  throw new BerthError("unknown-checkpoint", message);
}

async function forkThread(
  repo: string,
  names: string[],
  flags: ThreadFlags & { checkpoint?: string },
): Promise<void> {
  const into = names.map((name) => threadKeyOf(name, "The thread"));
  const { client, thread } = await openThread(repo, flags);
  const { checkpoint } = flags;
  const answer = await whileWaiting("fork", client.fork({ ...thread, into, checkpoint }));
  const source = checkpoint ? `${thread.threadKey} at ${checkpoint}` : thread.threadKey;
  report(flags, answer, `Forked ${source} into ${into.join(", ")}.`);
}
