import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { startBerth, until } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { note, percentile, type Row, timed } from "./measure.ts";
import { installer } from "./project.ts";

const rounds = 7;

/** It leaves its own duration with its output. */
const build = `
  started=\${EPOCHREALTIME/./}
  mkdir dist; cp src/0/* dist
  echo $(((\${EPOCHREALTIME/./} - started) / 1000)) > dist/ms`;

/** A bare history of that many commits, the first of which adds that many files. */
function makeHistory(files: number, commits: number) {
  const { path } = makeRepository(null, ["--bare"]);
  const file = (name: string, text: string) => `M 644 inline ${name}\ndata <<END\n${text}\nEND\n`;
  const commit = (changes: string, from = "") =>
    `commit refs/heads/main\ncommitter Test <test@example.com> now\ndata 6\nChange\n${from}${changes}`;
  const git = (args: string[], input = "") => execFileSync("git", args, { cwd: path, input });
  const record = (stream: string) => git(["fast-import", "--quiet", "--date-format=now"], stream);
  const source = (n: number) => file(`src/${Math.floor(n / 100)}/${n}.ts`, crypto.randomUUID());

  const first = Array.from({ length: files }, (_, n) => source(n)).join("");
  const later = Array.from({ length: commits - 1 }, (_, n) => commit(source(n % files)));
  record(
    commit(file(".gitignore", "dist") + file("install.mjs", installer) + first) + later.join(""),
  );
  return {
    path,
    commitOneFile() {
      record(commit(source(0), "from refs/heads/main^0\n"));
      return String(git(["rev-parse", "main"])).trim();
    },
  };
}

export async function run(defer): Promise<Row[]> {
  const berth = await startBerth({ env: { BERTH_SPARES: "10" } });
  defer(berth.stop);
  const { client } = berth;

  async function measure(name: string, files: number, commits: number): Promise<Row[]> {
    note(`  onboarding ${files} tracked files and ${commits} commits`);
    const history = makeHistory(files, commits);
    const resource = await berth.onboard(history.path, {
      commands: { install: "node install.mjs 2000", build },
      installInputs: ["install.mjs"],
    });
    const [served, attached, builds] = [[], [], []];
    for (let round = 0; round < rounds; round++) {
      // Pushes come to a resident at rest, which has booted its sandboxes and written its archives.
      await until(async () => (await client.status({ resource })).spares === 10);
      await sleep(2500);
      const sha = history.commitOneFile();
      const thread = berth.thread(resource);
      const servedMs = await timed(async () => {
        await client.debug({ op: "refresh-now", resource });
        await until(async () => (await client.status({ resource })).snapshot.sha === sha);
      });
      const attachMs = await timed(async () => {
        const answer = await thread.attach();
        assert.deepEqual([answer.sha, answer.built], [sha, true]);
      });
      builds.push(Number(await thread.sh("cat dist/ms")));
      served.push(servedMs - builds.at(-1));
      attached.push(served.at(-1) + attachMs);
      await thread.detach();
    }
    await client.offboard({ resource });
    const baselineName = "the build command's own time, which Berth's figure leaves out";
    const row = { unit: "ms", baseline: percentile(builds, 0.5), baselineName };
    return [
      { ...row, name, berth: percentile(served, 0.5), target: { under: 1000 } },
      { ...row, name: `${name}-attached`, berth: percentile(attached, 0.5) },
    ];
  }

  return [
    ...(await measure("refresh", 1000, 1000)),
    ...(await measure("refresh-large", 20_000, 5000)),
  ];
}
