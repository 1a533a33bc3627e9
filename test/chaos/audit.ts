import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Berth } from "../support/berth.ts";
import type { Clients } from "./clients.ts";

/** Many times the runtime's slowest recovery, which is to send a lost job again after 2 seconds. */
const settleMs = 30_000;

/** Waits, with no restart and no new event to help, until the actors have done all their work. */
export async function audit(berth: Berth, { acknowledged }: Clients) {
  const deadline = Date.now() + settleMs;
  for (const [id, byClient] of Object.entries(acknowledged)) {
    const total = Object.values(byClient).reduce((sum, count) => sum + count, 0);
    const expected = {
      account: {
        deposits: total,
        matured: total,
        maturedSum: (total * (total + 1)) / 2,
        seen: { ...byClient, receipts: total },
        violations: [],
      },
      clerk: { state: "idle", seen: { entries: total, booked: total }, violations: [] },
    };
    for (;;) {
      try {
        assert.deepEqual({ [id]: await read(berth, id) }, { [id]: expected });
        break;
      } catch (difference) {
        if (Date.now() > deadline) throw difference;
        await sleep(50);
      }
    }
    assert.equal(await loggedDeposits(berth, id), total, `The log of ${id} differs from its state`);
  }
  assert.deepEqual((await berth.client.failures({})).failures, []);
}

/** A state may come from memory, and so hide a write that failed. The log is read from the disk. */
async function loggedDeposits({ client }: Berth, id: string) {
  const address = { machine: "account", id };
  const latest = await client.actor(address);
  let last = 0;
  let deposits = 0;
  for await (const { seq, event } of client.events({ ...address, after: 0 })) {
    assert.equal(seq, ++last, `The log of ${id} has a gap`);
    if (event.type === "deposit") deposits++;
    if (seq === latest.seq) break;
  }
  return deposits;
}

async function read({ client }: Berth, id: string) {
  const account = await client.actor({ machine: "account", id });
  const { value, context } = await client.actor({ machine: "clerk", id });
  return {
    account: account.context,
    clerk: { state: value, seen: context.seen, violations: context.violations },
  };
}
