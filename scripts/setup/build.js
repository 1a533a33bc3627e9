import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  chmodSync,
  existsSync,
  readdirSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { outputOf, root, say, textOf } from "./shell.js";

const dist = join(root, "dist");
const stampFile = join(root, "node_modules/.berth-build-stamp");
const buildFile = join(dist, "build.json");

export async function build() {
  const sources = sourceStamp();
  if (textOf(stampFile) !== sources + outputStamp()) {
    say("building into dist/");
    rmSync(stampFile, { force: true });
    await compile();
    writeFileSync(stampFile, sources + outputStamp());
  }
  const { version } = jsonOf("package.json");
  const commit = existsSync(join(root, ".git")) && outputOf(["git", "rev-parse", "HEAD"]);
  const identity = `${JSON.stringify({ version, commit: commit || "unknown" })}\n`;
  if (textOf(buildFile) !== identity) writeFileSync(buildFile, identity);
}

/** Stale files go after the new ones are written, so that a running server never finds dist/ empty. */
async function compile() {
  const tsc = join(root, "node_modules/.bin/tsc");
  const { status, stdout } = spawnSync(tsc, ["--listEmittedFiles"], {
    cwd: root,
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
  });
  const emittedLine = /^TSFILE: (.*)\n/gm;
  if (status !== 0) throw new Error(`the build failed.\n${stdout?.replace(emittedLine, "") ?? ""}`);
  const emitted = new Set(
    Array.from(stdout.matchAll(emittedLine), ([, path = ""]) => realpathSync(path)),
  );
  const { guestPrograms } = jsonOf("package.json");
  if (guestPrograms) {
    for (const program of guestPrograms) emitted.add(await bundle(program));
    const snapshots = await import(pathToFileURL(join(dist, "sandbox/agent-snapshot.js")).href);
    emitted.add(snapshots.makeAgentSnapshot());
  }
  for (const file of outputFiles()) if (!emitted.has(file)) rmSync(file);
  chmodSync(join(root, jsonOf("package.json").bin.berth), 0o755);
}

/**
 * A program that runs in a sandbox becomes one file, since each file costs there.
 * @param {string} entry
 */
async function bundle(entry) {
  const { buildSync } = await import("esbuild");
  const outfile = join(dist, entry.replace(/ts$/, "cjs"));
  buildSync({ absWorkingDir: root, entryPoints: [entry], outfile, bundle: true, platform: "node" });
  return realpathSync(outfile);
}

function sourceStamp() {
  /** @type {string[]} */
  const folders = jsonOf("tsconfig.json").include;
  const settings = ["package.json", "package-lock.json", "tsconfig.json"];
  // The agent's start-up snapshot fits one version of Node.
  return (
    process.version +
    stampOf([
      ...settings.map((file) => join(root, file)),
      ...folders.flatMap((folder) => filesUnder(join(root, folder))),
    ])
  );
}

function outputStamp() {
  return stampOf(outputFiles());
}

function outputFiles() {
  return filesUnder(dist).filter((file) => file !== buildFile);
}

/** @param {string[]} files */
function stampOf(files) {
  const hash = createHash("sha256");
  for (const file of files.toSorted()) hash.update(`${file}\0${statSync(file).mtimeMs}\0`);
  return hash.digest("hex");
}

/** @param {string} folder */
function filesUnder(folder) {
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
}

/** @param {string} file */
function jsonOf(file) {
  return JSON.parse(textOf(join(root, file)) ?? "{}");
}
