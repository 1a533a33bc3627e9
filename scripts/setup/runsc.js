import { createHash } from "node:crypto";
import { chmodSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { machine } from "node:os";
import { dirname, join } from "node:path";
import { backportsSources, unpackPackages } from "./private-apt.js";
import { outputOf, root, say, textOf } from "./shell.js";

/** The release that Berth is tested on. Debian 12's own has only ptrace, at half the speed. */
const oldestRelease = 20240729;
/** Pinned, since recent releases are no longer one file that works alone. */
const releaseUrl = `https://storage.googleapis.com/gvisor/releases/release/20250707.0/${machine()}`;
const target = join(root, ".tools/bin/runsc");

/** @typedef {{ name: string, fetch: (scratch: string) => string | Promise<string> }} Origin */

export async function installRunsc() {
  if (isRecent(target) || isRecent("runsc")) return;
  mkdirSync(dirname(target), { recursive: true });
  for (const origin of origins()) {
    say(`installing gVisor's runsc into .tools/bin/, from ${origin.name}`);
    const scratch = mkdtempSync(join(root, ".tools/download-"));
    try {
      const runsc = await origin.fetch(scratch);
      chmodSync(runsc, 0o755);
      if (isRecent(runsc)) return renameSync(runsc, target);
      say(`that one is older than ${oldestRelease}, or does not run here`);
    } catch (error) {
      say(`that did not work: ${/** @type {Error} */ (error).message}`);
    } finally {
      rmSync(scratch, { recursive: true, force: true });
    }
  }
  throw new Error(
    `runsc could not be installed. Put release ${oldestRelease} or later on PATH (https://gvisor.dev/docs/user_guide/install/), then run this again.`,
  );
}

/** @returns {Origin[]} */
function origins() {
  const isDebian12 = /^VERSION_CODENAME="?bookworm"?$/m.test(textOf("/etc/os-release") ?? "");
  /** @param {string} scratch */
  const fromApt = (scratch) => {
    const sources = isDebian12 ? backportsSources("bookworm") : undefined;
    return join(unpackPackages(["runsc"], scratch, sources), "usr/bin/runsc");
  };
  return [
    { name: isDebian12 ? "bookworm-backports" : "the distribution's package", fetch: fromApt },
    { name: releaseUrl, fetch: (scratch) => downloadRelease(releaseUrl, scratch) },
  ];
}

/**
 * Downloads a release's runsc into `folder`, if it matches the checksum published beside it.
 * @param {string} url
 * @param {string} folder
 */
export async function downloadRelease(url, folder) {
  const [runsc, checksum] = await Promise.all([
    download(`${url}/runsc`),
    download(`${url}/runsc.sha512`),
  ]);
  if (!checksum.toString().startsWith(createHash("sha512").update(runsc).digest("hex"))) {
    throw new Error(`${url}/runsc does not match its checksum.`);
  }
  const path = join(folder, "runsc");
  writeFileSync(path, runsc);
  return path;
}

/** @param {string} url */
async function download(url) {
  const response = await fetch(url).catch((error) => {
    throw new Error(`${url} is unreachable (${error.cause?.code ?? error.message}).`);
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status}.`);
  return Buffer.from(await response.arrayBuffer());
}

/**
 * gVisor writes its version as release-20240729.0, and Debian as 0.0~20240729.0.
 * @param {string} runsc
 */
function isRecent(runsc) {
  const [release] = /\d{8}/.exec(outputOf([runsc, "--version"]) ?? "") ?? [];
  return Number(release) >= oldestRelease;
}
