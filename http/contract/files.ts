import { z } from "zod";
import { argument } from "./fields.ts";
import { maxBodyBytes, maxFileBytes } from "./limits.ts";
import { bytes, operation } from "./operation.ts";
import { threadCall } from "./threads.ts";

export const workspacePath = argument.min(1).max(4096).describe("A path in the workspace");

const pathCall = threadCall.extend({ path: workspacePath });
const folderCall = threadCall.extend({ path: workspacePath.default(".") });

const exclude = z
  .array(z.string().regex(/^[^/\0]{1,255}$/, { error: "must be a name, without a slash" }))
  .max(100)
  .describe("Names of files and folders to leave out, at any depth");

const mode = z.string().regex(/^0?[0-7]{3}$/, { error: 'must be in octal, such as "644"' });

const fileKind = z.enum(["file", "folder", "symlink", "other"]);

export const fileEntry = z.object({
  path: z.string().describe("From /workspace. A byte that is not UTF-8 is U+DC00 plus its value"),
  kind: fileKind,
  size: z.int().describe("In bytes"),
  mode: mode.describe("The permissions, in octal"),
  modifiedAt: z.string(),
  target: z.string().optional().describe("What a symlink holds"),
});

const textCall = pathCall.extend({
  encoding: z.enum(["utf8", "base64"]).default("utf8").describe("How the content is written"),
});

const read = operation({
  method: "POST",
  path: "/read",
  scope: "operator",
  summary: "Read a file, up to its first 512 KB",
  reply: "json",
  input: textCall,
  output: z.object({
    content: z.string(),
    truncated: z.boolean(),
    lossy: z.literal(true).optional().describe("The file is not UTF-8. Read it as base64"),
  }),
});

/** JSON spends up to six bytes on one byte of content, as in `\u0000`. */
const escapedFileBytes = 6 * maxFileBytes;

/** Wrapped or not, padded or not. Node would skip anything else, and write a wrong file. */
function isBase64(text: string): boolean {
  const digits = text.replace(/[\r\n]/g, "").replace(/==?$/, "");
  return digits.length % 4 !== 1 && !/[^\w+/-]/.test(digits);
}

const written = z.object({ ok: z.literal(true), bytes: z.int() });

const write = operation({
  method: "POST",
  path: "/write",
  scope: "operator",
  summary: "Write a file of up to 512 KB, making its folders and keeping its mode",
  reply: "json",
  maxBodyBytes: maxBodyBytes + escapedFileBytes,
  input: textCall
    .extend({ content: z.string() })
    .refine(({ encoding, content }) => encoding === "utf8" || isBase64(content), {
      path: ["content"],
      error: "must be base64, since `encoding` says so",
    }),
  output: written,
});

const listFiles = operation({
  method: "POST",
  path: "/files/list",
  scope: "operator",
  summary: "List a folder, sorted by name",
  reply: "json",
  input: folderCall.extend({
    depth: z.int().min(1).max(2048).default(1).describe("How many levels of folders to list"),
    exclude: exclude.default([]),
    limit: z.int().min(1).max(10_000).default(1000).describe("The most entries on a page"),
    after: argument.max(4096).optional().describe("The last page's `next`"),
  }),
  output: z.object({ entries: z.array(fileEntry), next: z.string().optional() }),
});

const statFile = operation({
  method: "POST",
  path: "/files/stat",
  scope: "operator",
  summary: "Describe a file, folder or symlink",
  reply: "json",
  input: pathCall.extend({
    follow: z.boolean().default(false).describe("Describe what a symlink leads to"),
  }),
  output: fileEntry,
});

const makeFolder = operation({
  method: "POST",
  path: "/files/make-folder",
  scope: "operator",
  summary: "Make a folder and its parents, unless they exist",
  reply: "json",
  input: pathCall,
  output: fileEntry,
});

const moveFile = operation({
  method: "POST",
  path: "/files/move",
  scope: "operator",
  summary: "Move a file, folder or symlink",
  reply: "slow",
  input: pathCall.extend({
    to: workspacePath.describe("Its new path, whose folders are made"),
    overwrite: z.boolean().default(false).describe("Replace a file or an empty folder there"),
  }),
  output: fileEntry,
});

const removeFile = operation({
  method: "POST",
  path: "/files/remove",
  scope: "operator",
  summary: "Remove a file, folder or symlink",
  reply: "slow",
  input: pathCall.extend({
    recursive: z.boolean().default(false).describe("Also remove all that is in a folder"),
  }),
  output: z.object({ removed: z.boolean().describe("False if there was nothing") }),
});

const watchFiles = operation({
  method: "POST",
  path: "/files/watch",
  scope: "operator",
  summary: "Follow the changes to a file, or to all that is in a folder",
  reply: "stream",
  input: folderCall.extend({ exclude: exclude.default([".git", "node_modules"]) }),
  output: z.discriminatedUnion("type", [
    z.object({ type: z.literal("ready") }).describe("Each change from now on is reported"),
    z.object({ type: z.literal("changed"), path: z.string(), kind: fileKind }),
    z.object({ type: z.literal("removed"), path: z.string() }),
    z.object({
      type: z.literal("end"),
      reason: z
        .enum(["removed", "overflow", "stopped"])
        .describe(
          "The folder is gone, changes came faster than they were read, or the sandbox stopped",
        ),
    }),
  ]),
});

const download = operation({
  method: "POST",
  path: "/files/download",
  scope: "operator",
  summary: "Download a file of any size",
  reply: "bytes",
  mediaType: "application/octet-stream",
  input: pathCall,
  output: bytes,
});

const downloadFolder = operation({
  method: "POST",
  path: "/files/download-folder",
  scope: "operator",
  summary: "Download what a folder holds, as a tar",
  reply: "bytes",
  mediaType: "application/x-tar",
  input: folderCall.extend({ exclude: exclude.default([]) }),
  output: bytes,
});

const uploadCall = pathCall.extend({
  fence: z.coerce.number<number>().int().min(0).optional(),
  content: z.custom<string | Uint8Array | AsyncIterable<Uint8Array>>(),
});

const upload = operation({
  method: "POST",
  path: "/files/upload",
  scope: "operator",
  summary: "Upload a file of any size. One that is cut off changes nothing",
  reply: "json",
  contentType: "application/octet-stream",
  input: uploadCall.extend({
    mode: mode.optional().describe("The permissions. By default the old file's, or 644"),
  }),
  output: written,
});

const uploadFolder = operation({
  method: "POST",
  path: "/files/upload-folder",
  scope: "operator",
  summary: "Unpack a tar into a folder. One that is cut off changes nothing",
  reply: "json",
  contentType: "application/x-tar",
  input: uploadCall,
  output: written,
});

export const fileOperations = {
  read,
  write,
  listFiles,
  statFile,
  makeFolder,
  moveFile,
  removeFile,
  watchFiles,
  download,
  downloadFolder,
  upload,
  uploadFolder,
};
