import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { outputOf, root, run, say } from "./shell.js";
import { installSystemPackages } from "./system-packages.js";

/** Where the tests find it. Berth itself never looks here. */
export const giteaProgram = join(root, ".tools/test-gitea/gitea");

/** The real forge that the tests run, and the client for its SSH. Only `test:long` asks for it. */
export function installTestGitea() {
  if (outputOf(["ssh", "-V"]) === undefined) installSystemPackages({ ssh: ["openssh-client"] });
  if (existsSync(giteaProgram)) return;
  if (!outputOf(["micromamba", "--version"])) {
    throw new Error("the tests need micromamba, to get Gitea. Put it on PATH.");
  }
  say("installing Gitea into .tools/, for the tests");
  mkdirSync(dirname(giteaProgram), { recursive: true });
  const scratch = mkdtempSync(join(root, ".tools/download-"));
  try {
    const prefix = join(scratch, "gitea");
    const channel = ["--override-channels", "--channel", "conda-forge"];
    // It is one file, and uses the host's git.
    run(["micromamba", "create", "-qy", "--no-deps", "--prefix", prefix, ...channel, "gitea=1.25"]);
    renameSync(join(prefix, "bin/gitea"), giteaProgram);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
