import type { Command } from "commander";
import { operations } from "../../../../http/contract/operations.ts";
import { connect } from "../../connect.ts";
import { inputOption } from "../../fields.ts";
import { findRepository } from "../../repository/find.ts";
import { report } from "../../terminal/output.ts";
import { whileWaiting } from "../../terminal/progress.ts";
import { table } from "../../terminal/table.ts";
import { type CommonFlags, repoArgument, subcommand } from "../subcommand.ts";
import { noteSalvage } from "../thread-call.ts";
import { awaitServed, noWaitOption } from "./follow.ts";

type Removal = "rebuild" | "reset" | "offboard";
type RemovalFlags = CommonFlags & { dryRun?: boolean; wait?: boolean };

export function addRemovalCommands(repo: Command): void {
  for (const name of ["rebuild", "reset", "offboard"] as const) {
    subcommand(repo, name, operations[name].summary, [
      repoArgument(),
      inputOption(operations[name], "dryRun"),
      ...(name === "offboard" ? [] : [noWaitOption()]),
    ]).action((text: string, flags: RemovalFlags) => remove(name, text, flags));
  }
}

async function remove(name: Removal, text: string, flags: RemovalFlags): Promise<void> {
  const { client } = await connect(flags);
  const resource = await findRepository(client, text);
  const answer = await whileWaiting(name, client[name]({ resource, dryRun: flags.dryRun }));
  const verb = answer.dryRun ? "would remove" : "removed";
  const rows = answer.removed.map(({ kind, name, bytes }) => [
    verb,
    kind,
    name,
    bytes === undefined ? "" : `${Math.ceil(bytes / 1e6)} MB`,
  ]);
  const show = (): void =>
    report(flags, answer, rows.length > 0 ? table(rows) : "It has no files.");
  // Standard output holds one JSON document: this answer, or the build's failure.
  if (!flags.json) show();
  const advice = name === "offboard" ? "Onboard the repository again, then restore" : undefined;
  for (const { name: threadKey, salvaged } of answer.removed) {
    noteSalvage({ resource, threadKey }, salvaged, advice);
  }
  if (flags.wait && !answer.dryRun) await awaitServed(client, resource, "The build");
  if (flags.json) show();
}
