import { createHash } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { BerthError, toFailure } from "../../actors/error.ts";
import { flush } from "../flush.ts";
import { type GitEnvironment, type GitOptions, git, inScratch } from "../git.ts";
import type { Mirror } from "../mirror.ts";
import { sideFolders } from "./bare-clone.ts";
import { writeAdvice } from "./quarantine.ts";
import { noteUse } from "./unused.ts";

/** By the specification, no pointer is as long. */
const maxPointerBytes = 1024;

/** The text of a pointer, by the id of the object that it stands for. */
export type Pointers = Map<string, string>;

export interface LfsObject {
  oid: string;
  size: number;
}

export function pointerTo({ oid, size }: LfsObject): string {
  return `version https://git-lfs.github.com/spec/v1\noid sha256:${oid}\nsize ${size}\n`;
}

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
    if (oid && Number(size) > 0) pointers.set(oid, pointerTo({ oid, size: Number(size) }));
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
  await inLfsRepository(mirror, async (folder, store) => {
    const files = missing.map(
      ([oid, text]) => `M 100644 inline ${oid}\ndata ${text.length}\n${text}`,
    );
    const input = `commit refs/heads/main\ncommitter - <-> 0 +0000\ndata 0\n${files.join("")}`;
    await git(folder, ["fast-import", "--quiet"], { input });

    const failure = await transfer(folder, { url, endpoint }, ["fetch", "origin", "main"], options);
    const arrived = missing.filter(([oid]) => existsSync(objectIn(store, oid)));
    for (const [oid] of arrived) {
      await flush(objectIn(store, oid));
      await mkdir(dirname(lfsFile(mirror, oid)), { recursive: true });
      await rename(objectIn(store, oid), lfsFile(mirror, oid));
    }
    if (arrived.length === missing.length) return;
    const problem = `${missing.length - arrived.length} of the LFS files of ${url} could not be fetched.`;
    const advice = "Check that they were pushed, and that git-lfs on the server may read them.";
    throw new BerthError("lfs-failed", `${problem} ${advice}\n${failure ?? ""}`);
  });
}

/** Hands a guest's object to the forge, if it is what its id says. The mirror does not keep it. */
export function pushLfs(
  mirror: Mirror,
  { oid }: LfsObject,
  content: AsyncIterable<Buffer>,
  { url, access, signal }: { url: string; access(): Promise<GitEnvironment>; signal: AbortSignal },
): Promise<void> {
  return inLfsRepository(mirror, async (folder, store) => {
    const hash = createHash("sha256");
    async function* hashed(): AsyncGenerator<Buffer> {
      for await (const chunk of content) {
        hash.update(chunk);
        yield chunk;
      }
    }
    await mkdir(dirname(objectIn(store, oid)), { recursive: true });
    await pipeline(hashed, createWriteStream(objectIn(store, oid)), { signal });
    if (hash.digest("hex") !== oid) {
      throw new BerthError("push-refused", `That is not the content of the LFS object ${oid}.`);
    }
    const options = { signal, stallMs: mirror.options.stallMs, env: await access() };
    const failure = await transfer(
      folder,
      { url },
      ["push", "--object-id", "origin", oid],
      options,
    );
    if (failure === undefined) return;
    throw new BerthError(
      "push-refused",
      `${url} did not take an LFS file. ${writeAdvice}\n${failure}`,
    );
  });
}

function inLfsRepository(
  mirror: Mirror,
  work: (folder: string, store: string) => Promise<void>,
): Promise<void> {
  const inFolder = async (folder: string): Promise<void> => {
    const store = join(folder, "lfs");
    await git(folder, ["init", "--quiet", "--bare", "--template=", "--initial-branch=main"]);
    // Not with the other settings, which git-lfs would apply to an origin on this machine too.
    await git(folder, ["config", "lfs.storage", store]);
    await work(folder, store);
  };
  return inScratch(mirror.options.scratch, inFolder, `${basename(mirror.folder)}@`);
}

/** Runs git-lfs, and answers its last words if it failed. */
async function transfer(
  folder: string,
  { url, endpoint }: LfsOrigin,
  args: string[],
  options: GitOptions,
): Promise<string | undefined> {
  const settings = [`remote.origin.url=${url}`, "lfs.forceProgress=true"]
    // It retries a refusal too, and by default for half a minute.
    .concat("lfs.transfer.maxRetries=2")
    .concat("lfs.fetchInclude=", "lfs.fetchExclude=", "lfs.fetchRecentAlways=false")
    .concat(endpoint ? [`lfs.url=${endpoint}`] : [])
    .flatMap((setting) => ["-c", setting]);
  const failure = await git(folder, [...settings, "lfs", ...args], options).then(
    () => undefined,
    (error) => toFailure(error).message,
  );
  options.signal?.throwIfAborted();
  // A transfer's link is signed in its query.
  return failure?.replace(/(https?:\/\/[^\s?]*)\?\S*/g, "$1");
}

function objectIn(store: string, oid: string): string {
  return join(store, "objects", oid.slice(0, 2), oid.slice(2, 4), oid);
}
