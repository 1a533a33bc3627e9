import { createReadStream, createWriteStream, realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { BerthError } from "../../actors/error.ts";
import { toRaw, toText } from "../../sandbox/transfer/names.ts";
import { pack } from "../../sandbox/transfer/pack.ts";
import { refusal } from "../../sandbox/transfer/refusal.ts";
import { replaceFile } from "../../sandbox/transfer/replace-file.ts";
import { unpack } from "../../sandbox/transfer/unpack.ts";
import type { Client, Input } from "../client.ts";

type Thread = Omit<Input<"download">, "path">;

type Calls = Pick<Client, "statFile" | "upload" | "uploadFolder" | "download" | "downloadFolder">;

export interface TransferOptions {
  /** Names of files and folders to leave out of a folder, at any depth. */
  exclude?: string[];
  signal?: AbortSignal;
}

export interface DownloadOptions extends TransferOptions {
  /** Also makes symlinks that lead out of the folder, and so to this machine's own files. */
  keepsOutsideLinks?: boolean;
}

export interface Transferred {
  /** Of the files' content. */
  bytes: number;
  /** Sockets, FIFOs and devices on the way up; symlinks that lead outside on the way down. */
  skipped: string[];
}

/** The most that `skipped` names. */
const maxSkipped = 1000;

/** What a sandbox's file may not be on this machine: writable by others. */
const sharedWriteBits = 0o022;

/** Copies a local file to `path`, or a local folder's content into the folder `path`. */
export async function uploadPath(
  client: Calls,
  thread: Thread,
  localPath: string,
  path: string,
  { exclude, signal }: TransferOptions = {},
): Promise<Transferred> {
  const { skipped, note } = skips();
  return wording(localPath, async () => {
    const stats = statSync(localPath);
    if (stats.isDirectory()) {
      const content = pack(toRaw(resolve(localPath)), { exclude, onSkip: note });
      const { bytes } = await client.uploadFolder({ ...thread, path, content }, { signal });
      return { bytes, skipped };
    }
    const mode = stats.isFile() ? (stats.mode & 0o777).toString(8).padStart(3, "0") : undefined;
    const content = (async function* () {
      yield* createReadStream(localPath, { highWaterMark: 256 * 1024 });
    })();
    const { bytes } = await client.upload({ ...thread, path, mode, content }, { signal });
    return { bytes, skipped };
  });
}

/** The other way. Nothing changes here until all has arrived, and nothing outside `localPath`. */
export async function downloadPath(
  client: Calls,
  thread: Thread,
  path: string,
  localPath: string,
  { exclude, keepsOutsideLinks, signal }: DownloadOptions = {},
): Promise<Transferred> {
  const { skipped, note } = skips();
  const entry = await client.statFile({ ...thread, path, follow: true }, { signal });
  return wording(localPath, async () => {
    const present = statSync(localPath, { throwIfNoEntry: false });
    if (present && present.isDirectory() !== (entry.kind === "folder")) {
      const problem = `${localPath} is ${present.isDirectory() ? "a" : "no"} folder, unlike ${path}.`;
      throw new BerthError("file-exists", `${problem} Name another place.`);
    }
    const place = (): string => toRaw(present ? realpathSync(localPath) : resolve(localPath));
    if (entry.kind === "folder") {
      const archive = client.downloadFolder({ ...thread, path, exclude }, { signal });
      const onOutsideLink = keepsOutsideLinks ? undefined : note;
      return { bytes: await unpack(archive, place(), { onOutsideLink }), skipped };
    }
    const content = client.download({ ...thread, path }, { signal });
    if (present && !present.isFile()) {
      // Such as /dev/null, which must not be replaced.
      const device = createWriteStream(localPath);
      await pipeline(content, device);
      return { bytes: device.bytesWritten, skipped };
    }
    // As with cp, a file that is replaced keeps its permissions.
    const mode = present?.mode ?? Number.parseInt(entry.mode, 8) & ~sharedWriteBits;
    return { bytes: await replaceFile(place(), content, mode), skipped };
  });
}

function skips(): { skipped: string[]; note(path: string): void } {
  const skipped: string[] = [];
  return {
    skipped,
    note: (path) => void (skipped.length < maxSkipped && skipped.push(toText(path))),
  };
}

function wording(localPath: string, copy: () => Promise<Transferred>): Promise<Transferred> {
  return copy().catch((error) => Promise.reject(refusal(toRaw(localPath), error)));
}
