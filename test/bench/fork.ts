import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startBerth } from "../support/berth.ts";
import { note, type Row, sideBySide, timed } from "./measure.ts";
import { cloneAndHardlink, makeProject } from "./project.ts";

const rounds = 11;

/** An agent's afternoon: 20 edited files, a commit, and some more that is not committed. */
const change = `
  for n in $(seq 0 19); do echo "// edited" >> src/$n/$n.ts; done
  git commit --quiet --all --message Edit
  rm -r src/7
  echo ready > notes.txt`;

export async function run(defer): Promise<Row[]> {
  const project = makeProject(50_000);
  // A fork takes no spare.
  const berth = await startBerth({ env: { BERTH_SPARES: "0" } });
  defer(berth.stop);
  note("  onboarding 50,000 dependency files");
  const resource = await berth.onboard(project.path, { commands: project.commands });
  const source = await berth.attached(resource);
  await source.sh(change);
  const withoutBerth = cloneAndHardlink(project);

  async function fork() {
    const thread = berth.thread(resource);
    const ms = await timed(async () => {
      await berth.client.fork({ ...source.call, into: [thread.threadKey] });
      assert.equal((await thread.exec("echo $(<notes.txt)")).stdout, "ready\n");
    });
    // By then its sandbox is suspended, and does not slow down the other side.
    await sleep(500);
    return ms;
  }

  const [forked, baseline] = await sideBySide(rounds, fork, async () => (await withoutBerth()).ms);
  const versus = { baseline, baselineName: "clone-and-hardlink", target: { atMost: 1 / 2 } };
  return [{ name: "fork", unit: "ms", berth: forked, ...versus }];
}
