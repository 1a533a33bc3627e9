import type { z } from "zod";
import { BerthError } from "../actors/error.ts";
import { maxLineBytes } from "./guest/files/calls.ts";

/** The lines of JSON that the agent answers about files. Each is bounded, and checked. */
export async function* readDocuments<Document>(
  answer: AsyncIterable<Buffer>,
  schema: z.ZodType<Document>,
): AsyncGenerator<Document, void> {
  let rest = Buffer.alloc(0);
  for await (const chunk of answer) {
    rest = Buffer.concat([rest, chunk]);
    for (let end = rest.indexOf("\n"); end >= 0; end = rest.indexOf("\n")) {
      if (end > maxLineBytes) throw malformed();
      yield parse(rest.toString("utf8", 0, end), schema);
      rest = rest.subarray(end + 1);
    }
    if (rest.length > maxLineBytes) throw malformed();
  }
}

export async function readDocument<Document>(
  answer: AsyncIterable<Buffer>,
  schema: z.ZodType<Document>,
): Promise<Document> {
  for await (const document of readDocuments(answer, schema)) return document;
  throw malformed();
}

function parse<Document>(line: string, schema: z.ZodType<Document>): Document {
  try {
    return schema.parse(JSON.parse(line));
  } catch {
    throw malformed();
  }
}

function malformed(): BerthError {
  return new BerthError("sandbox-failed", "The sandbox gave a malformed answer. Try again.");
}
