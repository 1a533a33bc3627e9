import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { liveProcesses } from "../chaos/processes.ts";
import { processesUsing, startBerth, until } from "../support/berth.ts";
import { note, type Options, type Row, sideBySide, timed } from "./measure.ts";
import { cloneAndHardlink, makeProject } from "./project.ts";

const rounds = 15;
const attachesAtOnce = 4;

/** The same before both readings, so that neither catches the server in mid-work. */
const calmMs = 10_000;

export async function run(defer, { threads: count }: Options): Promise<Row[]> {
  const project = makeProject(50_000);
  // Without spares, every sandbox that is left at the end is a thread's.
  const berth = await startBerth({ env: { BERTH_SPARES: "0", BERTH_SANDBOX_IDLE_MS: "5000" } });
  defer(berth.stop);
  note("  onboarding 50,000 dependency files");
  const resource = await berth.onboard(project.path, { commands: project.commands });

  const first = await berth.attached(resource);
  await first.sh("true");
  await first.detach();
  await sleep(calmMs);
  const before = megabytesOf(berth);

  note(`  attaching ${count} threads`);
  const threads = Array.from({ length: count }, () => berth.thread(resource));
  const waiting = threads.values();
  const attachSome = async () => {
    for (const thread of waiting) {
      await thread.attach();
      await thread.sh(`echo ${thread.threadKey} > mine`);
    }
  };
  await Promise.all(Array.from({ length: attachesAtOnce }, attachSome));
  const query = { machine: "binding", state: "attached.awake", limit: 1 };
  await until(async () => (await berth.client.actors(query)).actors.length === 0);
  await sleep(calmMs);
  const after = megabytesOf(berth);
  const [{ threads: bound }] = (await berth.client.residents({})).residents;
  assert.equal(bound, count);

  const withoutBerth = cloneAndHardlink(project);
  let round = 0;
  const [wake, baseline] = await sideBySide(
    rounds,
    async () => {
      const thread = threads[Math.floor((round++ * count) / rounds)];
      const ms = await timed(async () =>
        assert.equal(await thread.sh("cat mine"), thread.threadKey),
      );
      const stopped = await berth.client.debug({ op: "stop-container", resource });
      assert.equal(stopped.threads.length, 1);
      return ms;
    },
    async () => (await withoutBerth()).ms,
  );

  return [
    {
      name: `idle-memory (${count} threads)`,
      unit: "MB",
      berth: after - before,
      baseline: before,
      baselineName: "all of Berth before the threads came; ours is what they add",
      target: { under: 50 },
    },
    {
      name: "idle-wake",
      unit: "ms",
      berth: wake,
      baseline,
      baselineName: "clone-and-hardlink",
      target: { atMost: 1 / 2 },
    },
  ];
}

/** The proportional set size of the server, its Redis and every sandbox. */
function megabytesOf(berth) {
  const children = liveProcesses().filter(({ parent }) => parent === berth.pid());
  const sandboxes = processesUsing(berth.data).map((line) => Number.parseInt(line, 10));
  const pids = new Set([berth.pid(), ...children.map(({ pid }) => pid), ...sandboxes]);
  const kilobytes = [...pids].map((pid) =>
    Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))[1]),
  );
  return kilobytes.reduce((sum, size) => sum + size, 0) / 1024;
}
