import { isUtf8 } from "node:buffer";
import { Readable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import type { z } from "zod";
import { BerthError, toFailure } from "../../actors/error.ts";
import type { FileQuery, WriteOptions } from "../../sandbox/contract.ts";
import { readDocument, readDocuments } from "../../sandbox/file-answers.ts";
import { fileEntry, fileOperations } from "../contract/files.ts";
import { maxFileBytes } from "../contract/limits.ts";
import type { Call, Handlers } from "./handler.ts";
import {
  fromWorkspace,
  inWorkspace,
  readUpTo,
  type ThreadCall,
  whileWanted,
} from "./in-workspace.ts";

/** Ends a page of very long paths early. */
const maxPageCharacters = 2_000_000;

/** These go straight to the sandbox after the binding's check. They wait for no queue. */
export const files: Handlers<keyof typeof fileOperations> = {
  read: (input, call) =>
    inWorkspace(input, call, async ({ sandbox }) => {
      const { bytes, truncated } = await readUpTo(maxFileBytes, await sandbox.read(input.path));
      if (input.encoding === "base64") return { content: bytes.toString("base64"), truncated };
      // The decoder holds back a character that the limit cut in two.
      const content = truncated ? new StringDecoder().write(bytes) : bytes.toString();
      const decoded = bytes.subarray(0, Buffer.byteLength(content));
      return { content, truncated, lossy: isUtf8(decoded) ? undefined : true };
    }),

  async write(input, call) {
    const content = Buffer.from(input.content, input.encoding);
    if (content.length > maxFileBytes) {
      const message = `The content is ${content.length} bytes, and the most is ${maxFileBytes}. Send it to /files/upload.`;
      throw new BerthError("too-large", message);
    }
    return store({ ...input, content }, call);
  },

  upload: (input, call) =>
    store(input, call, { mode: input.mode ? Number.parseInt(input.mode, 8) : undefined }),

  uploadFolder: (input, call) => store(input, call, { isArchive: true }),

  download: (input, call) => fromWorkspace(input, call, ({ sandbox }) => sandbox.read(input.path)),

  downloadFolder: ({ path, exclude, ...thread }, call) =>
    fromWorkspace(thread, call, ({ sandbox }) => sandbox.askFiles({ ask: "pack", path, exclude })),

  listFiles: ({ path, depth, exclude, limit, after, ...thread }, call) =>
    inWorkspace(thread, call, async ({ sandbox }) => {
      const query = { ask: "list", path, depth, exclude, after, limit: limit + 1 } as const;
      const entries: z.output<typeof fileEntry>[] = [];
      let characters = 0;
      for await (const entry of readDocuments(await sandbox.askFiles(query), fileEntry)) {
        characters += entry.path.length + (entry.target?.length ?? 0);
        if (entries.length === limit || characters > maxPageCharacters) {
          return { entries, next: entries.at(-1)?.path };
        }
        entries.push(entry);
      }
      return { entries };
    }),

  statFile: ({ path, follow, ...thread }, call) =>
    ask(thread, call, { ask: "stat", path, follow }, fileEntry),

  makeFolder: ({ path, ...thread }, call) =>
    ask(thread, call, { ask: "make-folder", path }, fileEntry),

  moveFile: ({ path, to, overwrite, ...thread }, call) =>
    ask(thread, call, { ask: "move", path, to, overwrite }, fileEntry),

  removeFile: ({ path, recursive, ...thread }, call) =>
    ask(thread, call, { ask: "remove", path, recursive }, fileOperations.removeFile.output),

  /** Once it has begun, a watch is no work: it keeps neither a slot nor the workspace. */
  async *watchFiles({ path, exclude, ...thread }, call) {
    const events = await inWorkspace(thread, call, ({ sandbox }) =>
      sandbox.askFiles({ ask: "watch", path, exclude }),
    );
    try {
      yield* readDocuments(whileWanted(events, call), fileOperations.watchFiles.output);
    } catch (error) {
      if (toFailure(error).code !== "sandbox-stopped") throw error;
      yield { type: "end", reason: "stopped" };
    }
  },
};

function ask<Answer>(
  thread: ThreadCall,
  call: Call,
  query: FileQuery,
  schema: z.ZodType<Answer>,
): Promise<Answer> {
  return inWorkspace(thread, call, async ({ sandbox }) =>
    readDocument(await sandbox.askFiles(query), schema),
  );
}

function store(
  input: ThreadCall & { path: string; content: string | Uint8Array | AsyncIterable<Uint8Array> },
  call: Call,
  options?: WriteOptions,
): Promise<{ ok: true; bytes: number }> {
  const { path, content, ...thread } = input;
  return inWorkspace(thread, call, async ({ sandbox }) => {
    const source = Readable.from(content, { objectMode: false });
    const bytes = await sandbox.write(path, source, { ...options, checksDiskLimit: true });
    return { ok: true, bytes };
  });
}
