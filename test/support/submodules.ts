import { basename, dirname } from "node:path";
import { makeRepository } from "./repository.ts";

type Repo = ReturnType<typeof makeRepository>;

/** A repository whose `*.bin` files are in LFS. */
export function makeLfsRepository(files) {
  const repo = makeRepository(null);
  repo.git("lfs", "install", "--local", "--skip-repo");
  const sha = repo.commit({ ".gitattributes": "*.bin filter=lfs -text\n", ...files });
  return { ...repo, sha };
}

/** Commits exactly these submodules, as `path: [name, repository or URL, commit]`. */
export function pin(repo: Repo, submodules: Record<string, [string, Repo | string, string]>) {
  const entries = Object.entries(submodules);
  const declared = entries.map(([path, [name, from]]) => {
    const url = typeof from === "string" ? from : `../${basename(from.path)}`;
    return `[submodule "${name}"]\r\n\tpath = ${path}\r\n\turl = ${url}\r\n`;
  });
  repo.write({ ".gitmodules": `\uFEFF${declared.join("")}` });
  // They have no folders here, so this also takes the old ones away.
  repo.git("add", "--all");
  for (const [path, [, , sha]] of entries) {
    repo.git("update-index", "--add", "--cacheinfo", `160000,${sha},${path}`);
  }
  repo.git("commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--message=Pin");
  return repo.git("rev-parse", "HEAD");
}

/** `app` holds `lib`, which holds `deep` at a commit that no branch has. Two of them use LFS. */
export function makeNestedProject() {
  const deep = makeRepository({ "d.txt": "first\n" });
  const unheld = deep.commitOn("doomed", { "d.txt": "deep\n" });
  deep.git("update-ref", "refs/pull/1/head", unheld);
  deep.git("branch", "-D", "doomed");
  const lib = makeLfsRepository({ ".gitignore": "*.o\n", "l.txt": "lib\n", "l.bin": "lib data\n" });
  const libSha = pin(lib, { deep: ["deep", deep, unheld] });
  const app = makeLfsRepository({ "a.txt": "a\n", "a.bin": "app data\n" });
  const sha = pin(app, { "vendor/lïb": ["the/lib", lib, libSha] });
  return { app, lib, deep, sha, libSha, unheld, allowSources: [`${dirname(app.path)}/*`] };
}
