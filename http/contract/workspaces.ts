import { z } from "zod";
import { argument } from "./fields.ts";
import { maxBodyBytes, maxFileBytes } from "./limits.ts";
import { operation } from "./operation.ts";
import { threadCall } from "./threads.ts";

const fileCall = threadCall.extend({
  path: argument.min(1).max(4096).describe("A path in the workspace"),
  encoding: z.enum(["utf8", "base64"]).default("utf8").describe("How the content is written"),
});

export const read = operation({
  method: "POST",
  path: "/read",
  scope: "operator",
  summary: "Read a file, up to its first 512 KB",
  reply: "json",
  input: fileCall,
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

export const write = operation({
  method: "POST",
  path: "/write",
  scope: "operator",
  summary: "Write a file of up to 512 KB, making its folders and keeping its mode",
  reply: "json",
  maxBodyBytes: maxBodyBytes + escapedFileBytes,
  input: fileCall
    .extend({ content: z.string() })
    .refine(({ encoding, content }) => encoding === "utf8" || isBase64(content), {
      path: ["content"],
      error: "must be base64, since `encoding` says so",
    }),
  output: z.object({ ok: z.literal(true), bytes: z.int() }),
});
