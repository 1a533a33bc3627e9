import { z } from "zod";

export const scopes = ["admin", "operator", "read", "drain"] as const;
export type Scope = (typeof scopes)[number];

/**
 * How the answer travels.
 * - `json`: one document.
 * - `slow`: one document, after spaces that keep the connection alive. Once the first space is
 *   sent the status is 200, and a failure arrives as the document.
 * - `stream`: server-sent events, each one document. A failure is the event `error`.
 * - `bytes`: a body of the operation's `mediaType`. A failure midway breaks the connection.
 */
export type Reply = "json" | "slow" | "stream" | "bytes";

/** The `output` of a `bytes` reply: one chunk of its body. */
export const bytes = z.custom<Uint8Array>().meta({ type: "string", format: "binary" });

/** One call of the API. The route, the OpenAPI entry, the client and the CLI derive from it. */
export interface Operation {
  method: "GET" | "POST";
  path: string;
  /** Admin passes every scope; `open` needs no bearer. */
  scope: Scope | "open";
  /** Whether this input asks for more than `scope` grants. */
  needsAdmin?(input: never): boolean;
  summary: string;
  /** The query of a GET, the body of a POST. */
  input: z.ZodObject;
  output: z.ZodType;
  reply: Reply;
  mediaType?: string;
  /** For an upload: the type of the body, which is the input's `content`. The rest is the query. */
  contentType?: string;
  /** For a `slow` call that answers 200 even when it fails: what its failures also carry. */
  failsWith?: Record<string, unknown>;
  /** The status of success, where it is not 200. */
  status?: 202;
  /** Where the body may be larger than `maxBodyBytes`. */
  maxBodyBytes?: number;
}

export function operation<const Definition extends Operation>(definition: Definition): Definition {
  return definition;
}
