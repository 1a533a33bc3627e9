import { existsSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { BerthError, toFailure } from "../../actors/error.ts";
import { flush } from "../flush.ts";
import { type GitOptions, git, inScratch } from "../git.ts";
import type { Mirror } from "../mirror.ts";
import { sideFolders } from "./bare-clone.ts";
import { noteUse } from "./unused.ts";

/** By the specification, no pointer is as long. */
const maxPointerBytes = 1024;

/** The text of a pointer, by the id of the object that it stands for. */
export type Pointers = Map<string, string>;

/** A commit's LFS files; undefined if its attributes never name LFS. */
export async function lfsPointers(mirror: Mirror, sha: string): Promise<Pointers | undefined> {
  const attributes = (await mirror.files(sha))
    .filter(({ path, mode }) => /(^|\/)\.gitattributes$/.test(path) && mode.startsWith("100"))
    .map(({ object }) => object);
  if (!(await mirror.texts(attributes)).some((text) => /\sfilter=lfs\b/.test(text))) return;

  const tracked = await inScratch(mirror.options.scratch, async (folder) => {
    const env = { GIT_INDEX_FILE: join(folder, "index") };
    await mirror.read(["-c", "core.fsync=none", "read-tree", sha], { env });
    const format = ["--stage", "-z", "--", ":(attr:filter=lfs)"];
    return mirror.read([`--work-tree=${folder}`, "--git-dir=.", "ls-files", ...format], { env });
  });
  const objects = [...tracked.matchAll(/(?:^|\0)100\d+ (\w+)/g)].map(([, object]) => object);
  const input = [...new Set(objects)].map((object) => `${object}\n`).join("");
  const sizes = await mirror.read(["cat-file", "--batch-check"], { input });
  const small = [...sizes.matchAll(/^(\w+) blob (\d+)$/gm)]
    .filter(([, , size]) => Number(size) < maxPointerBytes)
    .map(([, object = ""]) => object);

  const pointers: Pointers = new Map();
  for (const text of await mirror.texts(small)) {
    const [, oid, size] =
      text.match(/^version .*^oid sha256:([0-9a-f]{64})\r?\nsize (\d+)/ms) ?? [];
    const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${oid}\nsize ${size}\n`;
    if (oid && Number(size) > 0) pointers.set(oid, pointer);
  }
  return pointers;
}

export function lfsFile(mirror: Mirror, oid: string): string {
  return objectIn(join(mirror.folder, sideFolders.lfs), oid);
}

export interface LfsOrigin {
  url: string;
  /** The LFS server, if it is not the one that belongs to `url`. */
  endpoint?: string;
}

/**
 * Downloads the objects that the mirror lacks. git-lfs runs in a repository made of just their
 * pointers, so it never reads an `.lfsconfig`, and its logs, which quote its environment, go with it.
 */
export async function fetchLfs(
  mirror: Mirror,
  pointers: Pointers,
  { url, endpoint }: LfsOrigin,
  options: GitOptions,
): Promise<void> {
  for (const oid of pointers.keys()) await noteUse(lfsFile(mirror, oid));
  const missing = [...pointers].filter(([oid]) => !existsSync(lfsFile(mirror, oid)));
  if (missing.length === 0) return;
  await inScratch(mirror.options.scratch, async (folder) => {
    await git(folder, ["init", "--quiet", "--bare", "--template=", "--initial-branch=main"]);
    const files = missing.map(
      ([oid, text]) => `M 100644 inline ${oid}\ndata ${text.length}\n${text}`,
    );
    const input = `commit refs/heads/main\ncommitter - <-> 0 +0000\ndata 0\n${files.join("")}`;
    await git(folder, ["fast-import", "--quiet"], { input });

    const store = join(folder, "lfs");
    // Not with the others, which git-lfs would apply to an origin on this machine too.
    await git(folder, ["config", "lfs.storage", store]);
    const settings = [`remote.origin.url=${url}`, "lfs.forceProgress=true"]
      // It retries a refusal too, and by default for half a minute.
      .concat("lfs.transfer.maxRetries=2")
      .concat("lfs.fetchInclude=", "lfs.fetchExclude=", "lfs.fetchRecentAlways=false")
      .concat(endpoint ? [`lfs.url=${endpoint}`] : [])
      .flatMap((setting) => ["-c", setting]);
    const failure = await git(
      folder,
      [...settings, "lfs", "fetch", "origin", "main"],
      options,
    ).then(
      () => "",
      (error) => toFailure(error).message,
    );
    options.signal?.throwIfAborted();

    const arrived = missing.filter(([oid]) => existsSync(objectIn(store, oid)));
    for (const [oid] of arrived) {
      await flush(objectIn(store, oid));
      await mkdir(dirname(lfsFile(mirror, oid)), { recursive: true });
      await rename(objectIn(store, oid), lfsFile(mirror, oid));
    }
    if (arrived.length === missing.length) return;
    const problem = `${missing.length - arrived.length} of the LFS files of ${url} could not be fetched.`;
    const advice = "Check that they were pushed, and that git-lfs on the server may read them.";
    // A download link is signed in its query.
    const words = failure.replace(/(https?:\/\/[^\s?]*)\?\S*/g, "$1");
    throw new BerthError("lfs-failed", `${problem} ${advice}\n${words}`);
  });
}

function objectIn(store: string, oid: string): string {
  return join(store, "objects", oid.slice(0, 2), oid.slice(2, 4), oid);
}
