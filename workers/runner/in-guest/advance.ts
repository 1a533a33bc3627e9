import { BuiltFiles, differences } from "./built-files.ts";
import { git } from "./checkout-files.ts";
import { bash, isGitAsLeft, noteGitAsLeft } from "./git-as-left.ts";

/** Moves the branch from one commit to another, only if that cannot cost the thread any work. */
export function advance(ref: string, from: string, to: string): boolean {
  const wasAsLeft = isGitAsLeft();
  try {
    const built = BuiltFiles.load();
    const found = differences();
    const isClean = found.every((entry) => entry.code === "!!" || built.covers(entry));
    const isOnBranch = git(["rev-parse", "HEAD", `refs/heads/${ref}`]) === `${from}\n${from}\n`;
    const branch = Buffer.from(git(["branch", "--show-current"]), "latin1").toString();
    if (!isClean || !isOnBranch || branch !== `${ref}\n`) return false;

    // All that is left is what the build did to tracked files, which would block the checkout.
    if (found.some(({ code }) => code.startsWith(" "))) git(["checkout", "--quiet", "--", "."]);
    git(["checkout", "--quiet", "--no-overwrite-ignore", "-B", ref, to, "--"]);
  } catch {
    return false;
  }
  git(["update-ref", `refs/remotes/origin/${ref}`, to]);
  if (wasAsLeft) bash(noteGitAsLeft);
  return true;
}
