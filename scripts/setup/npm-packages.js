import { join } from "node:path";
import { root, run, say, textOf } from "./shell.js";

export function installNpmPackages() {
  // npm records what it last installed in node_modules/.package-lock.json.
  const installed = packagesIn("node_modules/.package-lock.json");
  const isCurrent = Object.entries(packagesIn("package-lock.json")).every(
    ([path, { version, optional }]) =>
      path === "" || (path in installed ? installed[path]?.version === version : optional),
  );
  if (isCurrent) return;
  say("installing the npm packages into node_modules/");
  run([
    "npm",
    "ci",
    "--include=dev",
    "--include=optional",
    "--ignore-scripts",
    "--no-audit",
    "--no-fund",
  ]);
}

/**
 * @param {string} lockfile
 * @returns {Record<string, { version: string, optional?: boolean }>}
 */
function packagesIn(lockfile) {
  return JSON.parse(textOf(join(root, lockfile)) ?? "{}").packages ?? {};
}
