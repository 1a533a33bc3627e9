import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { type Berth, startBerth, tokens } from "../../support/berth.ts";
import { everyActor } from "./every-actor.ts";
import { post, runLoad } from "./load.ts";

export const machinesPath = fileURLToPath(new URL("./machines.js", import.meta.url));

export function serveCounters(data?: string) {
  return startBerth({ data, env: { BERTH_MACHINES: machinesPath } });
}

export function createCounters(berth: Berth, ids: string[]) {
  const create = { machine: "counter", event: { type: "create" }, input: {} };
  return Promise.all(ids.map((id) => berth.client.send({ ...create, id })));
}

/** The nth event goes to the counter `idOf(n)`. */
export function loadCounters(berth: Berth, seconds: number, idOf: (n: number) => string) {
  // Only the length of the id changes the headers.
  const templates: string[][] = [];
  const request = (n: number) => {
    const id = idOf(n);
    const blank = "_".repeat(id.length);
    templates[id.length] ??= post(
      "/actors/send",
      { machine: "counter", id: blank, event: { type: "add" } },
      tokens.operator,
    ).split(blank);
    return templates[id.length].join(id);
  };
  return runLoad({ port: Number(new URL(berth.url).port), seconds, request });
}

export async function checkCounters(berth: Berth, expected: { actors: number; events: number }) {
  const found = { actors: 0, events: 0 };
  for await (const { context } of everyActor(berth.client, { machine: "counter" })) {
    found.actors++;
    found.events += context.count;
  }
  assert.deepEqual(found, expected, "Berth's counts differ from the acknowledged events");
}
