import { spawnSync } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { cachedDataVersionTag } from "node:v8";

/**
 * The agent as a V8 start-up snapshot, with every function compiled. V8 reads the clock several
 * times for each function that it compiles, and in a sandbox's first second each reading is a
 * system call: without the snapshot, they are two thirds of a boot's.
 */
export const snapshotFolder = fileURLToPath(new URL("./guest/snapshot", import.meta.url));

const script = fileURLToPath(new URL("./guest/agent.cjs", import.meta.url));

let name: string | undefined;

/** A snapshot fits one script, one Node and one kind of processor. */
function snapshotName(): string {
  name ??= hash("sha256", `${process.version} ${cachedDataVersionTag()} ${readFileSync(script)}`);
  return name;
}

/** Its name in `snapshotFolder`, if set-up has made one for the running Node. */
export function findAgentSnapshot(): string | undefined {
  if (process.versions.deno) return undefined;
  return existsSync(join(snapshotFolder, snapshotName())) ? snapshotName() : undefined;
}

/** For set-up. Answers the file, or nothing if this Node cannot make a snapshot that it loads. */
export function makeAgentSnapshot(): string | undefined {
  const target = join(snapshotFolder, snapshotName());
  const draft = `${target}.${process.pid}`;
  const succeeds = (...args: string[]): boolean =>
    spawnSync(process.execPath, ["--snapshot-blob", draft, ...args], { env: {} }).status === 0;
  mkdirSync(snapshotFolder, { recursive: true });
  if (
    !existsSync(target) &&
    succeeds("--no-lazy", "--build-snapshot", script) &&
    succeeds("load")
  ) {
    renameSync(draft, target);
  }
  rmSync(draft, { force: true });
  return existsSync(target) ? target : undefined;
}
