import assert from "node:assert/strict";
import { readdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startBerth, until } from "../support/berth.ts";
import { note, percentile, type Row, sideBySide, timed } from "./measure.ts";
import { cloneAndHardlink, makeProject, ownKilobytes } from "./project.ts";

const rounds = 21;

export async function run(defer): Promise<Row[]> {
  const [large, small] = [makeProject(50_000), makeProject(500)];
  const berth = await startBerth({ env: { BERTH_SPARES: "2" } });
  defer(berth.stop);
  note("  onboarding 50,000 dependency files");
  const [inLarge, inSmall] = await Promise.all(
    [large, small].map(({ path, commands }) => berth.onboard(path, { commands })),
  );

  const sizes = { berth: [], baseline: [] };
  const withoutBerth = cloneAndHardlink(large);
  async function baseline() {
    const { ms, kilobytes } = await withoutBerth();
    sizes.baseline.push(kilobytes);
    return ms;
  }

  const attach = (resource: string, spares: number) => async () => {
    const hasSpares = async () => (await berth.client.status({ resource })).spares === spares;
    await until(hasSpares);
    const thread = berth.thread(resource);
    const ms = await timed(async () => {
      await thread.attach();
      assert.equal((await thread.exec("echo ready")).stdout, "ready\n");
    });
    const claims = join(berth.data, "workspaces");
    sizes.berth.push(ownKilobytes(realpathSync(join(claims, readdirSync(claims)[0]))));
    await thread.detach();
    // The next spare's boot must not slow down the side that follows.
    await until(hasSpares);
    await sleep(200);
    return ms;
  };

  // Each attach follows a baseline round, so that both meet the same cold caches.
  const [ready, slow, readyInSmall] = await sideBySide(
    rounds,
    attach(inLarge, 2),
    baseline,
    attach(inSmall, 2),
    baseline,
  );

  await berth.stop();
  berth.env.BERTH_SPARES = "0";
  await berth.start();
  const [booted, slowAgain] = await sideBySide(rounds, attach(inLarge, 0), baseline);

  const versus = { unit: "ms", baselineName: "clone-and-hardlink" };
  return [
    { name: "attach", ...versus, berth: ready, baseline: slow, target: { atMost: 1 / 20 } },
    {
      name: "attach-no-spare",
      ...versus,
      berth: booted,
      baseline: slowAgain,
      target: { atMost: 1 / 2 },
    },
    {
      name: "attach-by-size",
      unit: "ms",
      berth: ready,
      baseline: readyInSmall,
      baselineName: "attach on a repository 100 times smaller",
      // The same, within the noise between two medians.
      target: { atMost: 1.1 },
    },
    {
      name: "workspace-disk",
      unit: "KB",
      berth: Math.max(...sizes.berth),
      baseline: percentile(sizes.baseline, 0.5),
      baselineName: "clone-and-hardlink",
      target: { atMost: 1000 / percentile(sizes.baseline, 0.5) },
    },
  ];
}
