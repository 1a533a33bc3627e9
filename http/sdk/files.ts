import { isUtf8 } from "node:buffer";
import { stat } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { BerthError, toFailure } from "../../actors/error.ts";
import type { DownloadOptions, TransferOptions, Transferred } from "../client/transfer.ts";
import type { Input, Output } from "../contract/operations.ts";
import type { Patience } from "./connection.ts";
import type { Send, ThreadLink } from "./thread-link.ts";
import { type Watch, type WatchOptions, watch } from "./watch.ts";

export type FileEntry = Output<"statFile">;

export type Content = string | Uint8Array | AsyncIterable<Uint8Array>;

export function textOf(bytes: Buffer, what: string, otherMethod: string): string {
  if (isUtf8(bytes)) return bytes.toString();
  throw new BerthError("not-text", `${what} is not UTF-8. Read it with ${otherMethod}.`);
}

/** A workspace's files. A path starts from /workspace. */
export class Files {
  readonly #link: ThreadLink;

  constructor(link: ThreadLink) {
    this.#link = link;
  }

  /** A whole text file. One that is not UTF-8 is refused, since writing it back would damage it. */
  async read(path: string, patience?: Patience): Promise<string> {
    return textOf(await this.readBytes(path, patience), path, "readBytes");
  }

  readBytes(path: string, patience?: Patience): Promise<Buffer> {
    return this.#link.call(
      "anywhere",
      (api, thread, options) => buffer(api.download({ ...thread, path }, options)),
      patience,
    );
  }

  /** A file of any size, as fast as it is consumed. */
  readStream(path: string, patience?: Patience): AsyncIterable<Uint8Array> {
    return this.#link.stream(
      "never",
      (api, thread, options) => api.download({ ...thread, path }, options),
      patience,
    );
  }

  /** Makes its folders, and replaces the file whole or not at all. */
  async write(
    path: string,
    content: Content,
    { mode, ...patience }: Pick<Input<"upload">, "mode"> & Patience = {},
  ): Promise<void> {
    await this.#transfer(
      typeof content !== "string" && !(content instanceof Uint8Array),
      // The server is silent until it has all, however long that takes.
      (api, thread, { signal }) => api.upload({ ...thread, path, mode, content }, { signal }),
      patience,
    );
  }

  /** Copies a file of this machine's to `path`, or what a folder holds into it. */
  async upload(
    localPath: string,
    path: string,
    { exclude, ...patience }: TransferOptions & Patience = {},
  ): Promise<Transferred> {
    const { uploadPath } = await import("../client/transfer.ts");
    return this.#transfer(
      await isPipeOrDevice(localPath),
      (api, thread, { signal }) => uploadPath(api, thread, localPath, path, { exclude, signal }),
      patience,
    );
  }

  /** The other way. Nothing changes here until all has arrived, and nothing outside `localPath`. */
  async download(
    path: string,
    localPath: string,
    { waitMs, signal, ...how }: DownloadOptions & Patience = {},
  ): Promise<Transferred> {
    const { downloadPath } = await import("../client/transfer.ts");
    return this.#transfer(
      await isPipeOrDevice(localPath),
      (api, thread) => downloadPath(api, thread, path, localPath, { ...how, signal }),
      { waitMs, signal },
    );
  }

  /** Every entry, sorted by name. */
  async list(
    path = ".",
    { depth, exclude, ...patience }: Pick<Input<"listFiles">, "depth" | "exclude"> & Patience = {},
  ): Promise<FileEntry[]> {
    const entries: FileEntry[] = [];
    let after: string | undefined;
    do {
      const input = { path, depth, exclude, after };
      const page = await this.#link.call(
        "anywhere",
        (api, thread, options) => api.listFiles({ ...thread, ...input }, options),
        patience,
      );
      entries.push(...page.entries);
      after = page.next;
    } while (after !== undefined);
    return entries;
  }

  stat(
    path: string,
    { follow, ...patience }: Pick<Input<"statFile">, "follow"> & Patience = {},
  ): Promise<FileEntry> {
    return this.#link.call(
      "anywhere",
      (api, thread, options) => api.statFile({ ...thread, path, follow }, options),
      patience,
    );
  }

  exists(path: string, patience?: Patience): Promise<boolean> {
    return this.stat(path, patience).then(Boolean, (error) => {
      if (toFailure(error).code === "file-not-found") return false;
      throw error;
    });
  }

  makeFolder(path: string, patience?: Patience): Promise<FileEntry> {
    return this.#link.call(
      "anywhere",
      (api, thread, options) => api.makeFolder({ ...thread, path }, options),
      patience,
    );
  }

  move(
    path: string,
    to: string,
    { overwrite, ...patience }: Pick<Input<"moveFile">, "overwrite"> & Patience = {},
  ): Promise<FileEntry> {
    return this.#link.call(
      "never",
      (api, thread, options) => api.moveFile({ ...thread, path, to, overwrite }, options),
      patience,
    );
  }

  /** It is no error if there is nothing. */
  async remove(
    path: string,
    { recursive, ...patience }: Pick<Input<"removeFile">, "recursive"> & Patience = {},
  ): Promise<void> {
    await this.#link.call(
      "anywhere",
      (api, thread, options) => api.removeFile({ ...thread, path, recursive }, options),
      patience,
    );
  }

  /** Resolves once the watch is in place, so that no later change is missed. */
  watch(path = ".", options: WatchOptions = {}): Promise<Watch> {
    return watch(this.#link, path, options);
  }

  /** A stream passes only once, so a call before it does the waiting and the attaching. */
  async #transfer<Result>(
    isStream: boolean,
    send: Send<Promise<Result>>,
    patience: Patience,
  ): Promise<Result> {
    if (!isStream) return this.#link.call("anywhere", send, patience);
    await this.stat(".", patience);
    return send(this.#link.connection.api, this.#link.thread, { signal: patience.signal });
  }
}

function isPipeOrDevice(localPath: string): Promise<boolean> {
  return stat(localPath).then(
    (stats) => !stats.isFile() && !stats.isDirectory(),
    () => false,
  );
}
