import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));

/**
 * Set-up speaks only on stderr: stdout belongs to the command that follows it.
 * @param {string} message
 */
export function say(message) {
  console.error(`setup: ${message}`);
}

/**
 * Runs a program, with all its output on stderr.
 * @param {string[]} argv
 * @param {string} [cwd]
 */
export function run([program = "", ...args], cwd = root) {
  const { status, error } = spawnSync(program, args, { cwd, stdio: ["ignore", 2, 2] });
  if (status === 0) return;
  throw new Error(`\`${[program, ...args].join(" ")}\` failed: ${error?.message ?? "see above"}.`);
}

/**
 * What a program prints, or undefined if it is missing or fails.
 * @param {string[]} argv
 */
export function outputOf([program = "", ...args]) {
  const { status, stdout } = spawnSync(program, args, { cwd: root, encoding: "utf8" });
  return status === 0 ? stdout.trim() : undefined;
}

/** @param {string} path */
export function textOf(path) {
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}
