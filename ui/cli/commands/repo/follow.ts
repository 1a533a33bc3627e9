import { Option } from "commander";
import { BerthError } from "../../../../actors/error.ts";
import type { Client, Output } from "../../../../http/client.ts";
import { exitCodeFor, note, type OutputFlags, report } from "../../terminal/output.ts";
import { elapsedSince, startProgress } from "../../terminal/progress.ts";
import { shortSha } from "../../terminal/table.ts";

type Settled = Extract<Output<"progress">, { type: "settled" }>;

export const noWaitOption = (): Option =>
  new Option("--no-wait", "Return as soon as the work has started");

export const followUp = (resource: string): string =>
  `See how far it is with \`berth repo status ${resource}\`.`;

/** Shows a resident's work until it rests. Ctrl-C ends only the showing. */
export async function followProgress(
  client: Client,
  resource: string,
  work: string,
): Promise<Settled> {
  const progress = startProgress();
  process.once("SIGINT", () => {
    progress.end();
    note(`${work} goes on. ${followUp(resource)}`);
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
    progress.end(settled && !settled.reason ? "done" : "failed");
  }
  // The client ends no stream without its last event.
  return settled as Settled;
}

/** Follows work on a repository that stays registered however it ends. */
export async function awaitServed(client: Client, resource: string, work: string): Promise<void> {
  const { state, reason } = await followProgress(client, resource, work);
  if (!reason) return;
  throw new BerthError("not-warm", `${resource} is ${state}.\n${reason}`, {
    details: { resource, state, reason },
  });
}

export async function reportServed(
  client: Client,
  resource: string,
  flags: OutputFlags,
  startMs: number,
): Promise<void> {
  const status = await client.status({ resource });
  const { state, snapshot } = status;
  const at = snapshot ? ` at ${snapshot.ref} (${shortSha(snapshot.sha)})` : "";
  report(flags, status, `${resource} is ${state}${at}, after ${elapsedSince(startMs)}.`);
}
