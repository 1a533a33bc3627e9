import { execFileSync, spawnSync } from "node:child_process";
import { createWriteStream, mkdirSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { Checkout } from "#berth/workers/runner/checkout";
import { scratch } from "./repository.ts";

/** What a sandbox's `/etc/gitconfig` says, and none of this machine's. */
const env = {
  PATH: process.env.PATH,
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_CONFIG_PARAMETERS:
    "'core.checkStat=minimal' 'core.trustCtime=false' 'user.name=Test' 'user.email=test@example.com'",
};

/**
 * A checkout in a plain folder, where Berth's own guest program runs with no sandbox around it.
 * It is far cheaper, for tables of cases whose sum another test runs under gVisor.
 */
export function folderCheckout(mirror, repository, folder = scratch("checkout")) {
  const sandbox = {
    async *exec(command) {
      const options = { cwd: folder, env: { ...env, ...command.env } };
      const script = command.command.replace(/\S+\/bin\/node /, `${process.execPath} `);
      const { stdout, stderr, status } = spawnSync("bash", ["--norc", "-c", script], options);
      yield { type: "stdout", data: stdout };
      yield { type: "stderr", data: stderr };
      yield { type: "exit", exitCode: status, timedOut: false };
    },
    async write(path, content) {
      const file = resolve(folder, path);
      mkdirSync(dirname(file), { recursive: true });
      rmSync(file, { force: true });
      await pipeline(content instanceof Readable ? content : [content], createWriteStream(file));
    },
  };
  const job = { key: folder, signal: new AbortController().signal };
  const checkout = new Checkout(sandbox, mirror, repository, job);
  const sh = (script: string) => checkout.run("test", "it", `set -e\n${script}`, {}, true);

  function copy() {
    const other = scratch("checkout");
    execFileSync("cp", ["-a", `${folder}/.`, other]);
    return folderCheckout(mirror, repository, other);
  }

  /** Salvages this checkout, and restores any work into `fresh`. */
  async function salvageInto(fresh, sha: string) {
    const archive = join(scratch("archive"), "work.tar.gz");
    const order = { archive, bases: [sha], hasBases: true, written: [] };
    const held = await checkout.inGuest("salvage", order);
    if (held) await fresh.checkout.inGuest("restore", archive);
    return held;
  }

  return {
    checkout,
    sh: async (script: string) => (await sh(script)).trimEnd(),
    copy,
    salvageInto,
  };
}
