import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { settings } from "#berth/http/contract/settings";
import { startBerth, until } from "../support/berth.ts";
import { note, type Row, sideBySide, timed } from "./measure.ts";
import { cloneAndHardlink, makeProject } from "./project.ts";

const width = 16;
const rounds = 3;

export async function run(defer): Promise<Row[]> {
  const project = makeProject(50_000);
  // The tests' servers keep fewer spares than a user's does.
  const spares = settings.shape.spares.parse(undefined);
  const berth = await startBerth({ env: { BERTH_SPARES: String(spares) } });
  defer(berth.stop);
  note("  onboarding 50,000 dependency files");
  const resource = await berth.onboard(project.path, { commands: project.commands });
  const withoutBerth = cloneAndHardlink(project);

  async function settle() {
    await until(async () => (await berth.client.status({ resource })).spares === spares);
    await sleep(1000);
  }

  async function inBerth() {
    await settle();
    const threads = Array.from({ length: width }, () => berth.thread(resource));
    const ms = await timed(() =>
      Promise.all(
        threads.map(async (thread) => {
          await thread.attach();
          assert.equal((await thread.exec("echo ready")).stdout, "ready\n");
        }),
      ),
    );
    await Promise.all(threads.map((thread) => thread.detach()));
    // The next spares' boots must not slow down the side that follows.
    await settle();
    return ms;
  }

  const [ours, theirs] = await sideBySide(
    rounds,
    inBerth,
    async () => (await withoutBerth(width)).ms,
  );
  return [
    {
      name: "burst",
      unit: "ms",
      berth: ours,
      baseline: theirs,
      baselineName: `${width} simultaneous clone-and-hardlinks`,
      target: { atMost: 1 / 3 },
    },
  ];
}
