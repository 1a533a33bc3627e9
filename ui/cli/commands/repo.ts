import type { Command } from "commander";
import { operations } from "../../../http/contract/operations.ts";
import { connect } from "../connect.ts";
import { inputOption } from "../fields.ts";
import { findRepository } from "../repository/find.ts";
import { report } from "../terminal/output.ts";
import { whileWaiting } from "../terminal/progress.ts";
import { shortSha, table } from "../terminal/table.ts";
import { addOnboardCommand } from "./onboard.ts";
import { type CommonFlags, repoArgument, subcommand } from "./subcommand.ts";
import { noteSalvage } from "./thread-call.ts";

export function addRepoCommands(program: Command): void {
  const { residents, status, offboard } = operations;
  const repo = subcommand(program, "repo", "Onboard, list and remove repositories");
  addOnboardCommand(repo);
  subcommand(repo, "list", residents.summary).action(listRepositories);
  subcommand(repo, "status", status.summary, [repoArgument()]).action(showStatus);
  subcommand(repo, "offboard", offboard.summary, [
    repoArgument(),
    inputOption(offboard, "dryRun"),
  ]).action(offboardRepository);
}

async function listRepositories(flags: CommonFlags): Promise<void> {
  const { client } = await connect(flags);
  const answer = await client.residents();
  const rows = answer.residents.map(({ resource, state, defaultRef, sha, threads, url }) => [
    resource,
    state,
    defaultRef,
    shortSha(sha),
    threads,
    url,
  ]);
  report(
    flags,
    answer,
    rows.length > 0
      ? table([["REPOSITORY", "STATE", "REF", "COMMIT", "THREADS", "URL"], ...rows])
      : "No repositories yet. Add one with `berth repo onboard <repo>`.",
  );
}

async function showStatus(text: string, flags: CommonFlags): Promise<void> {
  const { client } = await connect(flags);
  const status = await client.status({ resource: await findRepository(client, text) });
  const { snapshot } = status;
  const facts = table([
    ["repository", status.resource],
    ["state", status.state],
    ["snapshot", snapshot && `${snapshot.ref} (${shortSha(snapshot.sha)}), ${snapshot.createdAt}`],
    ["spares", status.spares],
    ["calls in flight", status.inFlight],
    ...Object.entries(status.commands).map(([name, bash]) => [name, bash || null]),
  ]);
  report(flags, status, status.reason ? `${facts}\n\n${status.reason}` : facts);
}

async function offboardRepository(
  text: string,
  flags: CommonFlags & { dryRun?: boolean },
): Promise<void> {
  const { client } = await connect(flags);
  const resource = await findRepository(client, text);
  const answer = await whileWaiting(
    "offboard",
    client.offboard({ resource, dryRun: flags.dryRun }),
  );
  const verb = answer.dryRun ? "would remove" : "removed";
  report(flags, answer, table(answer.removed.map(({ kind, name }) => [verb, kind, name])));
  for (const { name, salvaged } of answer.removed) {
    noteSalvage(
      { resource, threadKey: name },
      salvaged,
      "Onboard the repository again, then restore",
    );
  }
}
