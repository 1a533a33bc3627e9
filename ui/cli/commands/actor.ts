import { Argument, type Command, Option } from "commander";
import type { Output } from "../../../http/client.ts";
import { operations } from "../../../http/contract/operations.ts";
import { connect } from "../connect.ts";
import { inputOption, usageError } from "../fields.ts";
import { note, oneLine, report } from "../terminal/output.ts";
import { table } from "../terminal/table.ts";
import { type CommonFlags, subcommand } from "./subcommand.ts";

type Actor = Output<"actor">;
type Flags<Own> = CommonFlags & Partial<Own>;
type Page = { after: string; limit: number };

export function addActorCommands(program: Command): void {
  const group = subcommand(program, "actor", "Inspect and drive actors, and their failed steps");
  const { actors, actor, send, events, failures, retry, discard } = operations;
  const machine = () => new Argument("<machine>", "The machine's name");
  const address = () => [machine(), new Argument("<id>", "The actor's id")];
  const page = () => [inputOption(failures, "after"), inputOption(failures, "limit")];

  subcommand(group, "list", actors.summary, [
    machine(),
    inputOption(actors, "state"),
    inputOption(actors, "tag"),
    ...page(),
  ]).action(list);
  subcommand(group, "show", actor.summary, [...address(), inputOption(actor, "seq")]).action(show);
  subcommand(group, "send", send.summary, [
    ...address(),
    new Argument("<event>", `Its type, or all of it as JSON: '{"type":"add","count":2}'`),
    inputOption(send, "key"),
    new Option("--input <json>", send.input.shape.input.description),
  ]).action(sendEvent);
  subcommand(group, "watch", events.summary, [...address(), inputOption(events, "after")]).action(
    watch,
  );
  subcommand(group, "failures", failures.summary, page()).action(listFailures);
  const key = () => new Argument("<key>", "As `berth actor failures` shows it");
  subcommand(group, "retry", retry.summary, [key()]).action(retryFailure);
  subcommand(group, "discard", discard.summary, [key()]).action(discardFailure);
}

async function list(
  machine: string,
  flags: Flags<Page & { state: string; tag: string }>,
): Promise<void> {
  const { state, tag, after, limit } = flags;
  const answer = await (await connect(flags)).client.actors({ machine, state, tag, after, limit });
  const rows = answer.actors.map((view) => [
    view.id,
    stateOf(view),
    view.seq,
    time(view.updatedAt),
  ]);
  reportPage(flags, answer, ["ID", "STATE", "SEQ", "UPDATED"], rows, "No actor matches.");
}

async function show(machine: string, id: string, flags: Flags<{ seq: number }>): Promise<void> {
  const view = await (await connect(flags)).client.actor({ machine, id, seq: flags.seq });
  const facts = table([
    ["state", stateOf(view)],
    ["status", view.status],
    ["tags", view.tags.join(", ") || null],
    ["seq", view.seq],
    ["updated", time(view.updatedAt)],
  ]);
  const { context, output } = view;
  report(flags, view, `${facts}\n${JSON.stringify({ context, output }, null, 2)}`);
}

async function sendEvent(
  machine: string,
  id: string,
  text: string,
  flags: Flags<{ key: string; input: string }>,
): Promise<void> {
  const given = /^\s*[{["]/.test(text) ? fromJson(text, "<event>") : { type: text };
  if (!operations.send.input.shape.event.safeParse(given).success) {
    throw usageError(`<event> must be an object with a "type", such as '{"type":"add"}'.`);
  }
  const event = given as { type: string };
  const input = flags.input === undefined ? undefined : fromJson(flags.input, "--input");
  const { client } = await connect(flags);
  const view = await client.send({ machine, id, event, key: flags.key, input });
  report(flags, view, `${machine} ${id} is in ${stateOf(view)}, at event ${view.seq}.`);
  if (!view.handled && !flags.json) note(`No transition took "${event.type}".`);
}

async function watch(machine: string, id: string, flags: Flags<{ after: number }>): Promise<void> {
  const { client } = await connect(flags);
  // A reader that has left, such as `head`, ends the watch.
  process.stdout.on("error", () => process.exit());
  for await (const entry of client.events({ machine, id, after: flags.after })) {
    const line =
      entry.type === "event"
        ? `${entry.seq}  ${time(entry.at)}  ${entry.event.type} -> ${stateOf(entry.view)}`
        : `${machine} ${id} is done.`;
    report(flags, entry, oneLine(line));
  }
}

async function listFailures(flags: Flags<Page>): Promise<void> {
  const { after, limit } = flags;
  const answer = await (await connect(flags)).client.failures({ after, limit });
  const rows = answer.failures.map(({ key, address, kind, name, at, failure }) => [
    key,
    `${address.machine} ${address.id}`,
    `${kind} ${name}`,
    at === undefined ? "parked" : time(at),
    `${failure.code}: ${failure.message}`,
  ]);
  reportPage(
    flags,
    answer,
    ["KEY", "ACTOR", "WHAT", "WHEN", "FAILURE"],
    rows,
    "Nothing has failed.",
  );
}

async function retryFailure(key: string, flags: CommonFlags): Promise<void> {
  report(flags, await (await connect(flags)).client.retry({ key }), `Retrying ${key}.`);
}

async function discardFailure(key: string, flags: CommonFlags): Promise<void> {
  report(flags, await (await connect(flags)).client.discard({ key }), `Discarded ${key}.`);
}

function reportPage(
  flags: CommonFlags,
  answer: { next?: string },
  heading: string[],
  rows: (string | number)[][],
  ifEmpty: string,
): void {
  report(flags, answer, rows.length > 0 ? table([heading, ...rows]) : ifEmpty);
  if (answer.next && !flags.json)
    note(`There may be more: add --after ${JSON.stringify(answer.next)}.`);
}

function fromJson(text: string, name: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw usageError(`${name} is not JSON (${(error as Error).message}). Put it in single quotes.`);
  }
}

/** Each active leaf state, as the dotted path that `--state` takes. */
function stateOf({ value }: Actor): string {
  const leaves = (node: unknown): string[] =>
    typeof node === "string"
      ? [node]
      : Object.entries(node as object).flatMap(([name, child]) => {
          const below = leaves(child);
          return below.length > 0 ? below.map((leaf) => `${name}.${leaf}`) : [name];
        });
  return leaves(value).join(", ") || "-";
}

function time(milliseconds: number): string {
  return new Date(milliseconds).toISOString().replace(/\.\d+/, "");
}
