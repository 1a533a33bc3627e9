import { type Command, Option } from "commander";
import { gitUrl } from "../../../../http/contract/fields.ts";
import { operations } from "../../../../http/contract/operations.ts";
import { connect } from "../../connect.ts";
import { checked, usageError } from "../../fields.ts";
import { findRepository } from "../../repository/find.ts";
import { sourceOf } from "../../repository/source.ts";
import { report } from "../../terminal/output.ts";
import { type CommonFlags, repoArgument, subcommand } from "../subcommand.ts";
import { awaitServed, followUp, noWaitOption, reportServed } from "./follow.ts";
import { noteEvicted, type RecordFlags, recordFrom, recordOptions } from "./record.ts";

type ChangeFlags = CommonFlags & { wait: boolean };
type ReconfigureFlags = ChangeFlags & RecordFlags & { url?: string; detect?: boolean };

export function addChangeCommands(repo: Command): void {
  subcommand(repo, "refresh", operations.refresh.summary, [repoArgument(), noWaitOption()]).action(
    refresh,
  );
  subcommand(repo, "reconfigure", "Change a repository's record, and build what that calls for", [
    repoArgument(),
    new Option("--url <url>", "Where it lives from now on: a git URL or a path"),
    new Option("--detect", "Forget the commands that were set, and detect them again"),
    ...recordOptions(),
    noWaitOption(),
  ])
    .addHelpText(
      "after",
      '\nA list replaces the old one. "" gives any other option but a command its default.',
    )
    .action(reconfigure);
}

async function refresh(text: string, flags: ChangeFlags): Promise<void> {
  const startMs = performance.now();
  const { client } = await connect(flags);
  const resource = await findRepository(client, text);
  const started = await client.refresh({ resource });
  if (!flags.wait)
    return report(flags, started, `${resource} is ${started.state}. ${followUp(resource)}`);
  await awaitServed(client, resource, "The refresh");
  await reportServed(client, resource, flags, startMs);
}

async function reconfigure(text: string, flags: ReconfigureFlags): Promise<void> {
  const { client } = await connect(flags);
  const resource = await findRepository(client, text);
  const record = await client.record({ resource });
  const change = {
    ...recordFrom(flags, flags.detect ? {} : record.commands),
    url: flags.url && checked(gitUrl, sourceOf(flags.url).url, "--url"),
  };
  if (flags.detect) change.commands ??= {};
  if (Object.values(change).every((value) => value === undefined)) {
    throw usageError("Name what should change. See --help.");
  }
  const changed = await client.reconfigure({ resource, ...change });
  noteEvicted(changed);
  if (flags.wait) await awaitServed(client, resource, "The build");
  report(flags, changed, `${resource} is reconfigured.`);
}
