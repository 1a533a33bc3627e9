import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

/** Holds all that one test file makes. `removeScratch` deletes it. */
let root: string | undefined;

export function scratch(name = "folder") {
  root ??= mkdtempSync(join(tmpdir(), "berth-test-"));
  return mkdtempSync(join(root, `${name}-`));
}

export function removeScratch() {
  if (!root) return;
  // overlayfs leaves a folder with mode 000.
  execFileSync("chmod", ["-R", "u+rwX", root]);
  rmSync(root, { recursive: true, force: true });
  root = undefined;
}

/** Contents by path; null deletes the file. */
export type Files = Record<string, string | Buffer | null>;

/** A real git repository on `main`, with one commit unless `files` is null. */
export function makeRepository(files: Files | null = { "README.md": "hello\n" }, init = []) {
  const path = scratch("repo");
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
  const git = (...args: string[]) =>
    execFileSync("git", [...identity, ...args], { cwd: path, stdio: "pipe" })
      .toString()
      .trim();

  function write(changes: Files) {
    for (const [name, content] of Object.entries(changes)) {
      mkdirSync(dirname(join(path, name)), { recursive: true });
      if (content === null) rmSync(join(path, name));
      else writeFileSync(join(path, name), content);
    }
  }

  function commit(changes: Files) {
    write(changes);
    git("add", "--all");
    git("commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--message=Change");
    return git("rev-parse", "HEAD");
  }

  /** Commits on a branch, which starts from `main` if it is new, and goes back to `main`. */
  function commitOn(branch: string, changes: Files) {
    git("checkout", "--quiet", ...(git("branch", "--list", branch) ? [] : ["-b"]), branch);
    const sha = commit(changes);
    git("checkout", "--quiet", "main");
    return sha;
  }

  git("init", "--quiet", "--initial-branch=main", ...init);
  const sha = files ? commit(files) : "";
  return { path, sha, git, write, commit, commitOn };
}

export function manifest(fields: object) {
  return JSON.stringify({ name: "example", version: "1.0.0", private: true, ...fields }, null, 2);
}
