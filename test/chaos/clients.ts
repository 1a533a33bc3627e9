import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Berth } from "../support/berth.ts";
import { seededRandom } from "./random.ts";

const clientCount = 32;
const accountCount = 16;

/** What a fault may make of a call. Any other error is a violation. */
const retryable = new Set(["unreachable", "connection-lost", "not-ready", "storage-failed"]);

/** Clients that deposit without pause, and send each event again with its key until it is taken. */
export function startClients(berth: Berth, seed: string, scenario: string) {
  /** By account, then by client: how many deposits were acknowledged. */
  const acknowledged: Record<string, Record<string, number>> = {};
  const counts = { events: 0, repeats: 0, retries: {} as Record<string, number> };
  let isRunning = true;

  async function insist(call) {
    for (;;) {
      try {
        return await berth.client.send(call);
      } catch (error) {
        if (!retryable.has(error.code)) throw error;
        counts.retries[error.code] = (counts.retries[error.code] ?? 0) + 1;
        await sleep(100);
      }
    }
  }

  async function deposit(client: string) {
    const random = seededRandom(seed, `${scenario}/${client}`);
    const answered = [];
    while (isRunning) {
      const id = `${scenario}-${random(accountCount)}`;
      acknowledged[id] ??= {};
      const ordinal = (acknowledged[id][client] ?? 0) + 1;
      const event = { type: "deposit", client, ordinal };
      const call = { machine: "account", id, event, key: `${client}/${ordinal}`, input: {} };
      const { seq, context } = await insist(call);
      assert.equal(context.seen[client], ordinal, `${id} answered ${call.key} with another view`);
      acknowledged[id][client] = ordinal;
      answered.push({ call, seq });
      counts.events++;

      if (random(20) === 0) {
        const earlier = answered[random(answered.length)];
        const again = await insist(earlier.call);
        assert.equal(again.seq, earlier.seq, `${earlier.call.id} forgot ${earlier.call.key}`);
        counts.repeats++;
      }
      await sleep(random(40));
    }
  }

  const done = Promise.all(Array.from({ length: clientCount }, (_, n) => deposit(`client-${n}`)));
  return {
    acknowledged,
    counts,
    /** Rejects at the first wrong answer. */
    done,
    /** Each client still sees its last event through. */
    stop() {
      isRunning = false;
    },
  };
}

export type Clients = ReturnType<typeof startClients>;
