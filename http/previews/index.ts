import { request as httpRequest, type IncomingMessage, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { BerthError, toFailure } from "../../actors/error.ts";
import type { Thread } from "../../machines/binding/context.ts";
import type { Services } from "../../workers/services.ts";
import type { Scope } from "../contract/operation.ts";
import type { Output } from "../contract/operations.ts";
import type { Settings } from "../contract/settings.ts";
import { isoDate } from "../handlers/iso-date.ts";
import { type Authorize, authorizer } from "../server/bearers.ts";
import { statusOf } from "../server/errors.ts";
import { type Label, labelIn, originAt, originOf, relayHeader, siteOf } from "./address.ts";
import {
  cookieName,
  cookiesNamed,
  headersForBrowser,
  headersForServer,
  isOwnRequest,
} from "./headers.ts";
import { Passes } from "./passes.ts";
import { Ports } from "./ports.ts";
import { refuse, relay } from "./relay.ts";

/** The one path of a preview that is Berth's. */
const entrance = "/.berth/enter";

/** A preview's own name comes first, or its page could reach the API by sending the header. */
function hostOf({ headers }: IncomingMessage): string {
  const { host = "" } = headers;
  return labelIn(host) ? host : String(headers[relayHeader] ?? host);
}

export function isForPreview(request: IncomingMessage): boolean {
  return labelIn(hostOf(request)) !== undefined;
}

/** Serves workspaces' ports, each under a host name of its own. */
export class Previews {
  readonly #settings: Settings;
  readonly #base: URL;
  readonly #passes: Passes;
  readonly #ports: Ports;
  readonly #authorize: Authorize;

  constructor(services: Services, settings: Settings, serverUrl: string, key: Buffer) {
    this.#settings = settings;
    this.#base = new URL(
      settings.previewUrl ?? `http://localhost:${new URL(serverUrl).port || 80}`,
    );
    this.#passes = new Passes(key, [settings.adminToken, settings.operatorToken]);
    this.#ports = new Ports(services);
    this.#authorize = authorizer(settings);
  }

  grant(thread: Thread, workspaceId: string, port: number, path: string): Output<"preview"> {
    const label = { port, site: siteOf(workspaceId) };
    this.#ports.remember(label.site, thread);
    const url = originOf(label, this.#base);
    const linkEnd = Date.now() + this.#settings.previewLinkMs;
    const sessionEnd = Date.now() + this.#settings.previewSessionMs;
    const query = new URLSearchParams({ pass: this.#passes.issue("link", label, linkEnd) });
    if (path !== "/") query.set("path", path);
    return {
      url,
      link: `${url}${entrance}?${query}`,
      linkExpiresAt: isoDate(linkEnd),
      token: this.#passes.issue("session", label, sessionEnd),
      expiresAt: isoDate(sessionEnd),
    };
  }

  /** Answers a request that `isForPreview`. */
  serve(request: IncomingMessage, response: ServerResponse): void {
    this.#serve(request, response).catch((error) => {
      const failure = toFailure(error);
      refuse(response, statusOf(failure), failure);
    });
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, url: path = "" } = request;
    const label = labelIn(hostOf(request)) as Label;
    const origin = originAt(hostOf(request), label, this.#base);
    if (!origin || !path.startsWith("/")) {
      const message = `This preview is at ${originOf(label, this.#base)}. The setting previewUrl moves it.`;
      throw new BerthError("not-found", message);
    }
    if (path.startsWith(`${entrance}?`)) return this.#signIn(request, response, label, origin);
    this.#admit(request, label, origin);

    const connection = await this.#ports.connect(label);
    if (request.socket.destroyed) return void connection.destroy();
    response.once("close", () => connection.destroy());
    const ends = { origin, port: label.port };
    await relay(request, response, {
      send: (headers) =>
        httpRequest({
          method,
          path,
          headers: headersForServer(headers, ends, (header) => this.#isBearer(header)),
          createConnection: () => connection as Socket,
        }),
      answerHeaders: (headers) => headersForBrowser(headers, ends),
    }).catch((error: Error) => {
      const message = `The server on port ${label.port} gave no HTTP answer (${error.message}).`;
      throw new BerthError("preview-failed", `${message} Look at its output.`);
    });
  }

  /** Trades a link for a cookie, and takes the link out of the address bar. */
  #signIn(request: IncomingMessage, response: ServerResponse, label: Label, origin: string): void {
    const query = new URL(origin + request.url).searchParams;
    const { previewSessionMs } = this.#settings;
    const now = Date.now();
    if (this.#passes.admits(query.get("pass") ?? "", "link", label, now)) {
      const cookie = [
        `${cookieName(origin)}=${this.#passes.issue("session", label, now + previewSessionMs)}`,
        `Path=/; Max-Age=${Math.ceil(previewSessionMs / 1000)}; HttpOnly; SameSite=Lax`,
        ...(origin.startsWith("https:") ? ["Secure"] : []),
      ];
      response.setHeader("set-cookie", cookie.join("; "));
    } else if (!this.#hasCookie(request, label, origin)) {
      const message = "This link has expired, or is not whole. Get a new one with `berth port`.";
      throw new BerthError("unauthorized", message);
    }
    const location = new URL(`${origin}/${query.get("path")?.slice(1) ?? ""}`).href;
    response.writeHead(303, { location, "cache-control": "no-store" }).end();
  }

  #admit(request: IncomingMessage, label: Label, origin: string): void {
    const { method = "", headers } = request;
    const { authorization = "" } = headers;
    const bearer = authorization.replace(/^Bearer +/i, "");
    if (this.#passes.admits(bearer, "session", label, Date.now())) return;
    if (this.#isBearer(authorization, "operator")) return;
    if (!this.#hasCookie(request, label, origin)) {
      const message =
        "Open this preview by a link from `berth port`, or send its token as a bearer.";
      throw new BerthError("unauthorized", message);
    }
    if (!isOwnRequest(method, headers, origin)) {
      throw new BerthError("forbidden", "Another origin's page needs this preview's token.");
    }
  }

  #hasCookie({ headers }: IncomingMessage, label: Label, origin: string): boolean {
    return cookiesNamed(cookieName(origin), headers.cookie).some((pass) =>
      this.#passes.admits(pass, "session", label, Date.now()),
    );
  }

  #isBearer(header: string, scope?: Scope): boolean {
    try {
      this.#authorize(header, scope);
      return true;
    } catch {
      return false;
    }
  }
}
