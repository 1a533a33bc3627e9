import type { Command } from "commander";
import { operations } from "../../../../http/contract/operations.ts";
import { connect } from "../../connect.ts";
import { findRepository } from "../../repository/find.ts";
import { report } from "../../terminal/output.ts";
import { shortSha, table } from "../../terminal/table.ts";
import { addOpCommands } from "../op.ts";
import { type CommonFlags, repoArgument, subcommand } from "../subcommand.ts";
import { addAllowCommand } from "./allow.ts";
import { addChangeCommands } from "./change.ts";
import { addOnboardCommand } from "./onboard.ts";
import { addRemovalCommands } from "./remove.ts";

export function addRepoCommands(program: Command): void {
  const { residents, status } = operations;
  const repo = subcommand(program, "repo", "Onboard, change and remove repositories");
  addOnboardCommand(repo);
  addOpCommands(repo);
  subcommand(repo, "list", residents.summary).action(listRepositories);
  subcommand(repo, "status", status.summary, [repoArgument()]).action(showStatus);
  addChangeCommands(repo);
  addAllowCommand(repo);
  addRemovalCommands(repo);
}

async function listRepositories(flags: CommonFlags): Promise<void> {
  const { client } = await connect(flags);
  const answer = await client.residents();
  const rows = answer.residents.map(
    ({ resource, state, residents, defaultRef, sha, threads, url }) => [
      resource,
      state,
      residents,
      defaultRef,
      shortSha(sha),
      threads,
      url,
    ],
  );
  report(
    flags,
    answer,
    rows.length > 0
      ? table([["REPOSITORY", "STATE", "RESIDENTS", "REF", "COMMIT", "THREADS", "URL"], ...rows])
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
    ["last refresh", status.lastRefreshAt],
    ["residents", status.residents],
    ["spares", status.spares],
    ["calls in flight", status.inFlight],
    ...Object.entries(status.commands).map(([name, bash]) => [name, bash || null]),
  ]);
  report(flags, status, status.reason ? `${facts}\n\n${status.reason}` : facts);
}
