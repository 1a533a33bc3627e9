import { type Command, Option } from "commander";
import { BerthError } from "../../../actors/error.ts";
import type { Client, Input, Output } from "../../../http/client.ts";
import { allowedHost, gitUrl, resource } from "../../../http/contract/fields.ts";
import { operations } from "../../../http/contract/operations.ts";
import { type Connection, connect } from "../connect.ts";
import { checked, inputOption, usageError } from "../fields.ts";
import { namesakeOf } from "../repository/find.ts";
import { resourceOf, type Source, slugSource, sourceOf } from "../repository/source.ts";
import { exitCodeFor, note, report } from "../terminal/output.ts";
import { elapsedSince, startProgress } from "../terminal/progress.ts";
import { shortSha } from "../terminal/table.ts";
import { durationOption } from "./duration.ts";
import { type CommonFlags, repoArgument, subcommand } from "./subcommand.ts";

interface OnboardFlags extends CommonFlags {
  name?: string;
  ref?: string;
  install?: string;
  build?: string;
  test?: string;
  allowHost?: string[];
  timeout?: number;
  wait: boolean;
}

type Settled = Extract<Output<"progress">, { type: "settled" }>;

export function addOnboardCommand(repo: Command): void {
  const { onboard } = operations;
  const commandOptions = ["install", "build", "test"].map(
    (step) => new Option(`--${step} <bash>`, `How to ${step} it; detected by default, "" for none`),
  );
  subcommand(repo, "onboard", "Register a repository, then clone, install and build it", [
    repoArgument(),
    new Option("--name <name>", "Call it this, as name or owner/name"),
    inputOption(onboard, "defaultRef", { as: "ref", valueName: "branch" }),
    ...commandOptions,
    new Option("--allow-host <host>", "A host that its sandboxes may reach; repeatable").argParser(
      (host, earlier: string[] = []) => [
        ...earlier,
        checked(allowedHost, host, `--allow-host "${host}"`),
      ],
    ),
    durationOption(onboard.input.shape.provisioningTimeoutMs),
    new Option("--no-wait", "Return as soon as the work has started"),
  ]).action(onboardRepository);
}

async function onboardRepository(text: string, flags: OnboardFlags): Promise<void> {
  const startMs = performance.now();
  const connection = await connect(flags);
  const { client } = connection;
  const input = await inputFor(text, flags, connection);
  const started = await client.onboard(input);
  const { resource } = started;
  const followUp = `See how far it is with \`berth repo status ${resource}\`.`;
  if (!flags.wait) return report(flags, started, `${resource} is onboarding. ${followUp}`);

  note(`Onboarding ${input.url ?? text} as ${resource}`);
  const { state, reason } = await follow(client, resource, `Onboarding goes on. ${followUp}`);
  if (state === "down") {
    const outcome = await client.offboard({ resource }).then(
      () => "Nothing of it is kept.",
      () => `Remove what is left with \`berth repo offboard ${resource}\`.`,
    );
    throw new BerthError(
      "onboarding-failed",
      `${resource} could not be onboarded. ${outcome}\n${reason}`,
      { details: { resource, reason } },
    );
  }
  const status = await client.status({ resource });
  const at = `${status.snapshot?.ref} (${shortSha(status.snapshot?.sha)})`;
  report(flags, status, `${resource} is ${status.state} at ${at}, after ${elapsedSince(startMs)}.`);
}

async function inputFor(
  text: string,
  { name, ref, install, build, test, allowHost, timeout }: OnboardFlags,
  { client, githubUrl }: Connection,
): Promise<Input<"onboard">> {
  if (text.startsWith("repo:")) checked(resource, text, `"${text}"`);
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
  const commands = Object.entries({ install, build, test }).filter(
    ([, bash]) => bash !== undefined,
  );
  return {
    resource: resourceOf(source),
    url,
    defaultRef: ref,
    commands: Object.fromEntries(commands) as Record<string, string>,
    allowHosts: allowHost,
    provisioningTimeoutMs: timeout,
  };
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

async function follow(client: Client, resource: string, onLeaving: string): Promise<Settled> {
  const progress = startProgress();
  process.once("SIGINT", () => {
    progress.end();
    note(onLeaving);
    process.exit(exitCodeFor("SIGINT"));
  });
  let settled: Settled | undefined;
  try {
    for await (const event of client.progress({ resource })) {
      if (event.type === "step") progress.step(event.step, event.command);
      else if (event.type === "output") progress.output(event.text);
      else settled = event;
    }
  } finally {
    progress.end(settled?.state === "warm" ? "done" : "failed");
  }
  // The client ends no stream without its last event.
  return settled as Settled;
}
