import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Berth, until } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";

/** Each worker's threads take turns, so that threads are both new and attached again. */
export const keysPerWorker = 8;
const cyclesPerSalvage = 10;
const callLimitMs = 120_000;

/** What a caller sees of a killed server, or of a busy host. */
const passing = /^(unreachable|connection-lost|not-ready|closed|memory-pressure)$/;

/** A repository, and the calls that are made on it. */
export async function startLoad(berth: Berth) {
  const repo = makeRepository({ ".gitignore": "dist\nnode_modules\n", "version.txt": "0\n" });
  // A megabyte that neither compresses nor repeats, so that one snapshot too many shows on disk.
  const build = "mkdir -p dist && head -c 1M /dev/urandom > dist/out && cp version.txt dist/";
  const resource = await berth.onboard(repo.path, { commands: { build } });
  const counts = { cycles: 0, salvages: 0, refreshes: 0, kills: 0, retries: 0 };

  async function patiently<Result>(call: () => Promise<Result>) {
    for (const deadline = Date.now() + callLimitMs; ; await sleep(100)) {
      try {
        return await call();
      } catch (error) {
        if (!passing.test(error.code) || Date.now() > deadline) throw error;
        counts.retries++;
      }
    }
  }

  const debug = (op: string) => patiently(() => berth.client.debug({ op, resource }));

  return {
    resource,
    counts,
    debug,

    async cycle(worker: number, number: number) {
      const thread = berth.thread(resource, `soak:${worker}-${number % keysPerWorker}`);
      const hasWork = number % cyclesPerSalvage === 0;
      const word = randomBytes(8).toString("hex");
      const command = `cmp version.txt dist/version.txt && echo ${word} | tee ${hasWork ? "note.txt" : "/tmp/note"}`;
      const { built } = await patiently(() => thread.attach());
      const execId = randomUUID();
      const run = () => thread.exec(built ? command : `${build} && ${command}`, { execId });
      // A kill between the note of a command and its start loses it, by design.
      const { stdout, stderr } = await patiently(run).catch((error) => {
        if (error.code !== "exec-lost") throw error;
        return patiently(() => thread.exec(command.replace(/^cmp .*? && /, "")));
      });
      assert.equal(stdout, `${word}\n`, stderr);
      const { released, reason } = await patiently(() => thread.detach({ force: true }));
      // The answer of the detach that did release it may have died with the server.
      assert(released || reason.startsWith("not-attached"), reason);
      counts.cycles++;
      if (hasWork) counts.salvages++;
    },

    async refresh() {
      const sha = repo.commit({ "version.txt": `${++counts.refreshes}\n` });
      await debug("refresh-now");
      await until(async () => {
        const { snapshot } = await patiently(() => berth.client.status({ resource }));
        return snapshot?.sha === sha || sleep(200);
      }, callLimitMs);
    },

    async kill() {
      await berth.kill("SIGKILL");
      await berth.start();
      counts.kills++;
    },
  };
}

export type Load = Awaited<ReturnType<typeof startLoad>>;
