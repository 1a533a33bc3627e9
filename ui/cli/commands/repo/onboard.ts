import { type Command, Option } from "commander";
import { BerthError } from "../../../../actors/error.ts";
import type { Client, Input } from "../../../../http/client.ts";
import { gitUrl, resource } from "../../../../http/contract/fields.ts";
import { type Connection, connect } from "../../connect.ts";
import { checked, usageError } from "../../fields.ts";
import { namesakeOf } from "../../repository/find.ts";
import { resourceOf, type Source, slugSource, sourceOf } from "../../repository/source.ts";
import { note, report } from "../../terminal/output.ts";
import { type CommonFlags, repoArgument, subcommand } from "../subcommand.ts";
import { followProgress, followUp, noWaitOption, reportServed } from "./follow.ts";
import { noteEvicted, type RecordFlags, recordFrom, recordOptions } from "./record.ts";

interface OnboardFlags extends CommonFlags, RecordFlags {
  name?: string;
  wait: boolean;
}

export function addOnboardCommand(repo: Command): void {
  subcommand(repo, "onboard", "Register a repository, then clone, install and build it", [
    repoArgument(),
    new Option("--name <name>", "Call it this, as name or owner/name"),
    ...recordOptions(),
    noWaitOption(),
  ]).action(onboardRepository);
}

async function onboardRepository(text: string, flags: OnboardFlags): Promise<void> {
  const startMs = performance.now();
  const connection = await connect(flags);
  const { client } = connection;
  const input = await inputFor(text, flags, connection);
  const started = await client.onboard(input);
  const { resource } = started;
  noteEvicted(started);
  if (started.state === "cold") {
    return report(flags, started, `${resource} is registered cold. Its first thread builds it.`);
  }
  if (!flags.wait)
    return report(flags, started, `${resource} is onboarding. ${followUp(resource)}`);

  note(`Onboarding ${input.url ?? text} as ${resource}`);
  const { state, reason } = await followProgress(client, resource, "Onboarding");
  if (state === "down") {
    throw new BerthError(
      "onboarding-failed",
      `${resource} could not be onboarded. ${await clearAway(client, resource)}\n${reason}${adviceOnHosts(reason)}`,
      { details: { resource, reason } },
    );
  }
  await reportServed(client, resource, flags, startMs);
}

/** The command that a refusal names needs a repository that is onboarded. */
function adviceOnHosts(reason?: string | null): string {
  const refusals = reason?.matchAll(/berth repo allow \S+ (\w[\w.:-]*|'\[[\w:.]+\][:\d]*')/g) ?? [];
  const flags = new Set([...refusals].map(([, host]) => `--allow-host ${host}`));
  return flags.size > 0 ? `\nTo allow that now, onboard again with ${[...flags].join(" ")}` : "";
}

/** A repository that was down and is onboarded again may still have threads, which must stay. */
async function clearAway(client: Client, resource: string): Promise<string> {
  try {
    const { removed } = await client.offboard({ resource, dryRun: true });
    if (removed.some(({ kind }) => kind === "workspace"))
      return "Its threads keep their workspaces.";
    await client.offboard({ resource });
    return "Nothing of it is kept.";
  } catch {
    return `Remove what is left with \`berth repo offboard ${resource}\`.`;
  }
}

async function inputFor(
  text: string,
  flags: OnboardFlags,
  { client, githubUrl }: Connection,
): Promise<Input<"onboard">> {
  if (text.startsWith("repo:")) checked(resource, text, `"${text}"`);
  const { name } = flags;
  const typed = sourceOf(text);
  const source = name === undefined ? typed : renamed(typed, name, githubUrl);
  // The URL stays out of the message, since it may be refused for holding a password.
  const url = checked(gitUrl.optional(), source.url, "<repo>");
  if (!resource.safeParse(resourceOf(source)).success) {
    throw usageError(`No name can be made from "${text}". Give one with --name.`);
  }
  const other = namesakeOf(source, (await client.residents()).residents);
  if (other) {
    throw new BerthError(
      "name-taken",
      `${other.resource} is already ${other.url}. Give ${url} another name with --name.`,
    );
  }
  return { resource: resourceOf(source), url, ...recordFrom(flags) };
}

function renamed(source: Source, name: string, githubUrl: string): Source {
  const slug = name.replace(/^repo:/, "");
  const named = slugSource(slug.includes("/") ? slug : `${source.owner.replace(":", "-")}/${slug}`);
  if (!named) {
    throw usageError(`--name "${name}" must be name or owner/name, in letters, digits and . _ -`);
  }
  // The server would look for a slug under its new name.
  const url = source.url ?? `${githubUrl.replace(/\/$/, "")}/${source.owner}/${source.name}.git`;
  return { ...named, url, identity: sourceOf(url).identity };
}
