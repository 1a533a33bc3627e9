import type { z } from "zod";
import { BerthError, toFailure } from "../../actors/error.ts";
import { redact } from "../secrets.ts";

/** Who asks. Each has a rate limit of its own. */
export interface Caller {
  /** For messages: "githubToken", "the GitHub App". */
  name: string;
  token?: string;
}

export interface Call<Answer> {
  /** As octokit takes it: "GET /repos/{owner}/{name}". */
  route: string;
  parameters?: object;
  answer: z.ZodType<Answer>;
}

type Headers = Record<string, string | number | undefined>;

/** GitHub itself ends a request after ten seconds. */
const requestTimeoutMs = 15_000;

/** GitHub asks for a minute's pause where it names none. Its longest window is an hour. */
const usualPauseMs = 60_000;
const longestPauseMs = 60 * 60_000;

const maxPages = 100;
const quotedCharacters = 300;

/** GitHub's REST API, or Gitea's, which follows it. Every failure is a `BerthError`. */
export class RestApi {
  readonly #baseUrl: string;
  readonly #headers: Headers;
  readonly #pausedUntil = new Map<string, number>();

  constructor(baseUrl: string, headers: Headers = {}) {
    this.#baseUrl = baseUrl;
    this.#headers = { "user-agent": "berth", ...headers };
  }

  async call<Answer>(caller: Caller, call: Call<Answer>): Promise<Answer> {
    return (await this.#send(caller, call)).answer;
  }

  /** A whole list, or with `enough`, its first pages up to that many items. */
  async list<Item>(caller: Caller, call: Call<Item[]>, enough = Infinity): Promise<Item[]> {
    const items: Item[] = [];
    let { parameters } = call;
    for (let page = 0; page < maxPages; page++) {
      const { answer, headers } = await this.#send(caller, { ...call, parameters });
      items.push(...answer);
      const [, query] = /<[^>?]*\?([^>]*)>;\s*rel="next"/.exec(String(headers.link)) ?? [];
      if (query === undefined || items.length >= enough) return items;
      // Only the link's query is followed, so that the token stays with this host.
      parameters = { ...call.parameters, ...Object.fromEntries(new URLSearchParams(query)) };
    }
    throw new BerthError("forge-failed", `${this.#baseUrl} lists over ${maxPages} pages.`);
  }

  async #send<Answer>(
    caller: Caller,
    { route, parameters, answer }: Call<Answer>,
  ): Promise<{ answer: Answer; headers: Headers }> {
    // GitHub bans a caller that goes on past its limit.
    if (Date.now() < (this.#pausedUntil.get(caller.name) ?? 0)) throw this.#limited(caller);
    const { request } = await import("@octokit/request");
    const { data, headers } = await request(route, {
      ...parameters,
      baseUrl: this.#baseUrl,
      // fetch drops this header at a redirect to another origin.
      headers: { ...this.#headers, authorization: caller.token && `Bearer ${caller.token}` },
      request: { signal: AbortSignal.timeout(requestTimeoutMs), log: { warn() {} } },
    }).catch((error) => {
      throw this.#explain(caller, toFailure(error).message, error.response);
    });
    const parsed = answer.safeParse(data);
    if (parsed.success) return { answer: parsed.data, headers };
    const message = `${this.#baseUrl} does not answer as a forge's API does. Check its URL in the settings.`;
    throw new BerthError("forge-failed", message);
  }

  /** The library's own error is left out, since it holds the request. */
  #explain(
    caller: Caller,
    complaint: string,
    response?: { status: number; headers: Headers },
  ): BerthError {
    const said = redact(complaint).slice(0, quotedCharacters);
    if (!response || response.status >= 500) {
      const message = `${this.#baseUrl} is not answering (${said}). Try again later.`;
      return new BerthError("forge-failed", message);
    }
    const { status, headers } = response;
    const pauseMs = pauseAfter(status, headers, said);
    if (pauseMs !== undefined) {
      this.#pausedUntil.set(caller.name, Date.now() + Math.min(pauseMs, longestPauseMs));
      return this.#limited(caller);
    }
    const message = `${this.#baseUrl} answered ${status} to ${caller.name}: ${said}`;
    return new BerthError("forge-refused", message, { details: { forgeStatus: status } });
  }

  #limited({ name }: Caller): BerthError {
    const retryAt = new Date(this.#pausedUntil.get(name) ?? 0).toISOString();
    const message = `The rate limit of ${name} at ${this.#baseUrl} is used up. Try again at ${retryAt}.`;
    return new BerthError("forge-rate-limited", message, { details: { retryAt } });
  }
}

/** Whether the forge refused a call with one of these statuses. */
export function isRefusal(error: unknown, ...statuses: number[]): boolean {
  return statuses.includes(Number(toFailure(error).details?.forgeStatus));
}

/** Adds the way out to a refusal, and rethrows any error. */
export function advising(advice: string): (error: unknown) => never {
  return (error) => {
    const { code, message, details } = toFailure(error);
    if (code !== "forge-refused") throw error;
    throw new BerthError(code, `${advice}\n${message}`, { details });
  };
}

/** How long a rate limit asks its caller to wait; undefined if this is no rate limit. */
function pauseAfter(status: number, headers: Headers, said: string): number | undefined {
  if (status !== 403 && status !== 429) return undefined;
  if (headers["retry-after"]) return Number(headers["retry-after"]) * 1000 || usualPauseMs;
  if (headers["x-ratelimit-remaining"] === "0") {
    const now = Date.parse(String(headers.date)) || Date.now();
    return Math.max(Number(headers["x-ratelimit-reset"]) * 1000 - now, 1000) || usualPauseMs;
  }
  return status === 429 || /rate limit/i.test(said) ? usualPauseMs : undefined;
}
