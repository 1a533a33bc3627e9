import { copyFileSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { unpackPackages } from "./private-apt.js";
import { outputOf, root, say } from "./shell.js";

const bin = join(root, ".tools/bin");

const tools = [
  { name: "rg", debianPackage: "ripgrep", debianName: "rg" },
  { name: "fd", debianPackage: "fd-find", debianName: "fdfind" },
];

/** Gets `rg` and `fd` for sandboxes, without root. Berth works without them, so a failure is told. */
export function installSearchTools() {
  const missing = tools.filter(
    ({ name, debianName }) =>
      !existsSync(join(bin, name)) &&
      [debianName, name].every((program) => outputOf([program, "--version"]) === undefined),
  );
  if (missing.length === 0) return;
  const packages = missing.map(({ debianPackage }) => debianPackage);
  say(`installing ${packages.join(" and ")} into .tools/bin/`);
  mkdirSync(bin, { recursive: true });
  const scratch = mkdtempSync(join(root, ".tools/download-"));
  try {
    const files = unpackPackages(packages, scratch);
    for (const { name, debianName } of missing) {
      copyFileSync(join(files, "usr/bin", debianName), join(scratch, name));
      renameSync(join(scratch, name), join(bin, name));
    }
  } catch (error) {
    say(`that did not work: ${/** @type {Error} */ (error).message}`);
    say(`install ${packages.join(" and ")} yourself, or sandboxes go without`);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
