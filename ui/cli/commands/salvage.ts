import type { Command } from "commander";
import { operations } from "../../../http/contract/operations.ts";
import { connect } from "../connect.ts";
import { findRepository } from "../repository/find.ts";
import { note, report } from "../terminal/output.ts";
import { table } from "../terminal/table.ts";
import { type CommonFlags, repoArgument, subcommand } from "./subcommand.ts";

export function addSalvageCommands(program: Command): void {
  const salvage = subcommand(program, "salvage", "Find the work of removed workspaces");
  subcommand(salvage, "list", operations.salvages.summary, [repoArgument()]).action(listSalvages);
}

async function listSalvages(repo: string, flags: CommonFlags): Promise<void> {
  const { client } = await connect(flags);
  const resource = await findRepository(client, repo);
  const answer = await client.salvages({ resource });
  if (answer.salvages.length === 0)
    return report(flags, answer, `${resource} has no salvaged work.`);

  const rows = answer.salvages.map(({ id, threadKey, ref, leftBehind, createdAt }) => [
    id,
    threadKey,
    ref,
    leftBehind && String(leftBehind.uncommittedChanges),
    leftBehind && String(leftBehind.unpushedCommits),
    createdAt.replace(/\.\d+/, ""),
  ]);
  report(flags, answer, table([["ID", "THREAD", "REF", "CHANGES", "COMMITS", "SAVED"], ...rows]));
  if (!flags.json)
    note(`Restore one with \`berth thread attach ${resource} --thread <name> --restore <id>\`.`);
}
