import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { startBerth } from "../support/berth.ts";
import { scratch } from "../support/repository.ts";
import { note, type Options, sideBySide, timed } from "./measure.ts";

const runFile = promisify(execFile);

const berthItself = fileURLToPath(new URL("../..", import.meta.url));

/** One real repository, installed and built twice: in a thread, and in a folder of the host. */
export async function besideHost(defer, { repository = berthItself }: Options) {
  const berth = await startBerth({ env: { BERTH_SPARES: "0" } });
  defer(berth.stop);
  note(`  installing ${repository} in Berth and on the host`);
  const resource = await berth.onboard(repository, { resource: "repo:bench/real" });
  const { commands, snapshot } = await berth.client.status({ resource });
  const thread = berth.thread(resource);
  await thread.attach({ refHint: snapshot.ref });

  const cwd = scratch("host");
  const onHost = (script: string) =>
    runFile("bash", ["--norc", "-ec", script], { cwd, maxBuffer: 2 ** 28 });
  await runFile("git", ["clone", "--quiet", "--branch", snapshot.ref, "--", repository, cwd]);
  for (const command of [commands.install, commands.build]) if (command) await onHost(command);

  async function inThread(command: string) {
    const { exitCode, stdout, stderr } = await thread.exec(command, { timeoutMs: 1_200_000 });
    assert.equal(exitCode, 0, stdout + stderr);
  }

  return {
    commands,
    /** The medians of a command that must succeed on both sides. */
    async compare(command: string, rounds: number) {
      const [berth, baseline] = await sideBySide(
        rounds,
        () => timed(() => inThread(command)),
        () => timed(() => onHost(command)),
      );
      return { unit: "ms", berth, baseline, baselineName: "the same on the host" };
    },
  };
}
