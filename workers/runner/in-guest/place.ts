import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { relative, resolve } from "node:path";
import { bytes, entryAt, gitIn, isWithin, raw, run } from "./checkout-files.ts";
import { doorUrl } from "./door-url.ts";
import { describe, lfsPath, type Part, type Placed, type Submodule, savePlaced } from "./placed.ts";
import { spreadTimes } from "./spread-times.ts";

/** What the host must copy in before a part can be checked out. */
export interface Lack {
  gitDir: string;
  /** Commits that it has, if it lacks the one that it needs. */
  have: string[] | null;
  lfs: string[];
}

export function lacksOf(parts: Part[], { gitDirs }: Placed): Lack[] {
  return parts.flatMap(({ gitDir, sha, link, lfs }) => {
    const known = gitDirs[gitDir]?.sha;
    const have = !link || known === sha ? null : known ? [known] : [];
    const missing = (lfs ?? []).filter((oid) => !existsSync(lfsPath(gitDir, oid)));
    return have || missing.length > 0 ? [{ gitDir, have, lfs: missing }] : [];
  });
}

/** The submodules whose folders go, and those that are checked out anew or at another commit. */
export function changesFor(
  parts: Part[],
  { submodules }: Placed,
): { leaving: Submodule[]; arriving: Submodule[] } {
  const wanted = parts.flatMap(({ lfs: _, link, ...part }) => (link ? [{ ...part, link }] : []));
  const isSamePlace = (one: Submodule) => (other: Submodule) =>
    one.path === other.path && one.gitDir === other.gitDir;
  const leaving = submodules.filter((old) => !wanted.some(isSamePlace(old)));
  const arriving = wanted.filter((next) => {
    const old = submodules.find(isSamePlace(next));
    const isSwept = leaving.some(({ path }) => isWithin(next.path, path));
    return isSwept || old?.sha !== next.sha || old.url !== next.url;
  });
  return { leaving, arriving };
}

/** Moves the submodules and LFS files along with `checkOutRoot`, over whatever they hold. */
export function place(parts: Part[], placed: Placed, checkOutRoot: () => void): void {
  const { leaving, arriving } = changesFor(parts, placed);
  const touched = Object.entries(placed.gitDirs)
    .filter(([gitDir, { asLeft }]) => describe(gitDir) !== asLeft)
    .map(([gitDir]) => gitDir);

  for (const { path, link } of leaving) {
    if (entryAt(raw(path))) rmSync(bytes(raw(path)), { recursive: true });
    attempt(() => configure(link.parent, "--remove-section", `submodule.${link.name}`));
  }
  placed.submodules = placed.submodules.filter((old) => !leaving.includes(old));
  if (leaving.length > 0) savePlaced(placed);

  for (const part of parts) {
    const submodule = arriving.find(({ gitDir }) => gitDir === part.gitDir);
    const old = placed.submodules.find(({ gitDir }) => gitDir === part.gitDir);
    const isNew = submodule && !entryAt(raw(`${part.path}/.git`));
    if (submodule && (isNew || old?.url !== part.url)) register(submodule);
    if (part.lfs && !placed.lfs[part.gitDir]) installLfs(part);
    if (!part.link) checkOutRoot();
    if (submodule) gitIn(part.path, ["checkout", "--quiet", "--force", "--detach", part.sha, "--"]);
    if (isNew) inside(part.path, spreadTimes);
  }

  for (const { gitDir, sha, link, lfs } of parts) {
    if (lfs) placed.lfs[gitDir] = [...new Set([...(placed.lfs[gitDir] ?? []), ...lfs])];
    if (link) placed.gitDirs[gitDir] = { sha, asLeft: "" };
  }
  for (const [gitDir, notes] of Object.entries(placed.gitDirs)) {
    notes.asLeft = touched.includes(gitDir) ? "" : describe(gitDir);
  }
  placed.submodules = changesFor(parts, { ...placed, submodules: [] }).arriving;
  savePlaced(placed);
}

/** Leaves what `git submodule update --init` would, which cannot run without a network. */
function register({ path, gitDir, url, sha, link }: Submodule): void {
  for (const folder of [path, `${gitDir}/info`]) mkdirSync(folder, { recursive: true });
  if (!existsSync(`${gitDir}/config`)) {
    const format = `--object-format=${sha.length === 64 ? "sha256" : "sha1"}`;
    const folders = [`--git-dir=${gitDir}`, `--work-tree=${resolve(path)}`];
    run("git", [...folders, "init", "--quiet", "--template=", format]);
    configure(gitDir, "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*");
    writeFileSync(`${gitDir}/info/exclude`, "node_modules/\n");
  }
  writeFileSync(`${path}/.git`, `gitdir: ${relative(path, gitDir)}\n`);
  configure(gitDir, "core.worktree", relative(gitDir, path));
  configure(gitDir, "remote.origin.url", url);
  // A command's environment does this only for the URLs that an admin listed.
  configure(gitDir, `url.${doorUrl(url)}.insteadOf`, url);
  configure(link.parent, `submodule.${link.name}.url`, url);
  configure(link.parent, `submodule.${link.name}.active`, "true");
}

function installLfs({ path, gitDir }: Part): void {
  if (!attempt(() => run("git", ["-C", path, "lfs", "install", "--local", "--skip-repo"]))) {
    throw new Error("This repository uses Git LFS. Install git-lfs in its root file system.");
  }
  // A file that cannot be had stays a pointer, and does not fail the whole checkout.
  configure(gitDir, "lfs.skipDownloadErrors", "true");
  // Git LFS would add its hooks at its next use, and they would look like work. It keeps others'.
  attempt(() => run("git", ["-C", path, "lfs", "update"]));
}

function configure(gitDir: string, ...args: string[]): void {
  run("git", ["config", `--file=${gitDir}/config`, ...args]);
}

function attempt(work: () => unknown): boolean {
  try {
    work();
    return true;
  } catch {
    return false;
  }
}

function inside(folder: string, work: () => void): void {
  const before = process.cwd();
  process.chdir(folder);
  try {
    work();
  } finally {
    process.chdir(before);
  }
}
