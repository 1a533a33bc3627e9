import { outputOf, run, say } from "./shell.js";

/** The Debian packages that provide each program. */
const packagesByProgram = {
  git: ["git", "ca-certificates"],
  "git-lfs": ["git-lfs"],
  "redis-server": ["redis-server"],
  zstd: ["zstd"],
};

/** @param {Record<string, string[]>} [wanted] */
export function installSystemPackages(wanted = packagesByProgram) {
  if (process.platform !== "linux") {
    throw new Error("Berth needs Linux, as gVisor does. Run it in a Debian or Ubuntu machine.");
  }
  const missing = Object.entries(wanted)
    .filter(([program]) => outputOf([program, "--version"]) === undefined)
    .flatMap(([, packages]) => packages);
  if (missing.length === 0) return;

  const names = missing.join(" ");
  if (outputOf(["apt-get", "--version"]) === undefined) {
    throw new Error(`install these with your package manager, then run this again: ${names}`);
  }
  const sudo = sudoPrefix();
  if (!sudo) {
    throw new Error(`have root run \`apt-get install ${names}\`, then run this again.`);
  }
  say(`installing ${names} with ${[...sudo, "apt-get"].join(" ")}`);
  const aptGet = [...sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"];
  try {
    run([...aptGet, "update"]);
  } catch {
    say("some package sources did not answer; trying with the others");
  }
  // A new machine often runs its own first upgrade, which holds the lock.
  run([
    ...aptGet,
    "-o",
    "DPkg::Lock::Timeout=300",
    "install",
    "--no-install-recommends",
    ...missing,
  ]);
}

/** What makes a command run as root. sudo may ask for a password only where someone can answer. */
function sudoPrefix() {
  if (process.getuid?.() === 0) return [];
  const probe = process.stdin.isTTY ? ["sudo", "--version"] : ["sudo", "-n", "true"];
  return outputOf(probe) === undefined ? undefined : ["sudo"];
}
