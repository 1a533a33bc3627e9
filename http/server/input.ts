import type { Context } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { z } from "zod";
import { BerthError } from "../../actors/error.ts";
import { maxBodyBytes } from "../contract/limits.ts";
import type { Operation } from "../contract/operation.ts";
import { uploadBody } from "./upload-body.ts";

/** Enough to fix a request in one go, and no echo of a huge one. */
const reportedIssues = 5;
const reportedCharacters = 300;

/** A request's query or body, checked against its operation. */
export async function inputOf(operation: Operation, c: Context): Promise<unknown> {
  if (operation.contentType) {
    return checked(operation.input, { ...exactQuery(c), content: uploadBody(c.env.incoming) });
  }
  const given =
    operation.method === "GET"
      ? c.req.query()
      : await jsonBody(c, operation.maxBodyBytes ?? maxBodyBytes);
  return checked(operation.input, given);
}

/** Hono takes an escape that is not UTF-8 for plain text, which here would name another file. */
function exactQuery(c: Context): Record<string, string> {
  try {
    decodeURIComponent(new URL(c.req.url).search);
  } catch {
    throw new BerthError("bad-request", "The query must be percent-encoded UTF-8.");
  }
  return c.req.query();
}

export function checked<Value>(schema: z.ZodType<Value>, given: unknown): Value {
  const { data, error } = schema.safeParse(given);
  if (!error) return data;
  const issues = error.issues.slice(0, reportedIssues).map(describe);
  throw new BerthError("bad-request", `${issues.join("; ")}.`);
}

async function jsonBody(c: Context, maxSize: number): Promise<unknown> {
  const onError = (): never => {
    throw tooLarge(maxSize);
  };
  // The middleware opens the body as a web stream, which costs more than most calls do.
  const declared = c.req.header("content-length");
  if (declared === undefined) await bodyLimit({ maxSize, onError })(c, async () => {});
  else if (Number(declared) > maxSize) onError();

  return parsedJson(await c.req.text());
}

export function tooLarge(maxSize: number): BerthError {
  return new BerthError("too-large", `The body is over ${maxSize} bytes. Send less in one call.`);
}

export function parsedJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    const message = `The body must be a JSON object: ${(error as Error).message}.`;
    throw new BerthError("bad-json", message);
  }
}

function describe(issue: z.core.$ZodIssue): string {
  const { path } = issue;
  const { message } = (issue.code === "invalid_key" && issue.issues[0]) || issue;
  const field = path.length > 0 ? path.join(".") : "The body";
  const text = message.startsWith("must ") ? `${field} ${message}` : `${field}: ${message}`;
  return text.slice(0, reportedCharacters);
}
