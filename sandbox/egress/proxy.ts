import {
  type ClientRequest,
  createServer,
  type IncomingMessage,
  type RequestOptions,
  type Server,
  type ServerResponse,
} from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream";
import { type SecureContext, TLSSocket } from "node:tls";
import { BerthError } from "../../actors/error.ts";
import type { DoorRequest, SandboxesOptions, SandboxLog } from "../contract.ts";
import { isDoor, meantUrl } from "./door-urls.ts";
import { endToEnd } from "./end-to-end.ts";
import { proxyUrl } from "./guest-settings.ts";
import { oneAtATime } from "./one-at-a-time.ts";
import {
  allowedReach,
  formatAuthority,
  parseAuthority,
  type Reach,
  type Target,
  targetOf,
} from "./policy.ts";
import { notAllowed, type Refusals } from "./refusals.ts";
import { looksLikeRegistry, type Registries } from "./registries.ts";
import type { Upstream } from "./upstream.ts";

export interface ProxyParts extends Pick<SandboxesOptions, "serveDoor"> {
  registries: Registries;
  upstream: Upstream;
  /** The TLS identity with which the proxy answers for a host. */
  identityFor(host: string): Promise<SecureContext>;
  log: SandboxLog | undefined;
}

/** What a connection's requests are judged by. */
export interface Caller {
  layer: string;
  allowHosts(): readonly string[];
  refusals: Refusals;
  /** Set inside a tunnel that the proxy ends itself. Its requests name only a path. */
  origin?: string;
}

const tunnelOpened = "HTTP/1.1 200 Connection Established\r\n\r\n";

/** The one way out of every sandbox: an HTTP proxy that refuses what nobody has allowed. */
export class EgressProxy {
  readonly #parts: ProxyParts;
  readonly #callers = new WeakMap<object, Caller>();
  /** The connections that have carried a plain request. */
  readonly #used = new WeakSet<object>();
  readonly #server: Server;

  constructor(parts: ProxyParts) {
    this.#parts = parts;
    const serve = oneAtATime((request, response) => {
      this.#used.add(request.socket);
      const caller = this.#callers.get(request.socket) as Caller;
      this.#forward(request, response, caller).catch((error) =>
        this.#fail(response, error, caller),
      );
    });
    this.#server = createServer({ requestTimeout: 0 }, serve);
    this.#server.on("connect", (request: IncomingMessage, client: Socket, head: Buffer) => {
      // An earlier request's answer could still be written into the tunnel.
      if (this.#used.has(client)) return void client.destroy();
      client.unshift(head);
      const caller = this.#callers.get(client) as Caller;
      this.#tunnel(request.url ?? "", client, caller).catch((error) => {
        const { status, reason, body } = this.#explain(error, caller);
        const length = `Content-Length: ${Buffer.byteLength(body)}`;
        client.write(
          `HTTP/1.1 ${status} ${reason}\r\n${length}\r\nConnection: close\r\n\r\n${body}`,
        );
        client.destroySoon();
      });
    });
  }

  accept(socket: Socket, caller: Caller): void {
    this.#callers.set(
      socket.on("error", () => {}),
      caller,
    );
    this.#server.emit("connection", socket);
  }

  async #tunnel(authority: string, client: Socket, caller: Caller): Promise<void> {
    const { registries, upstream, identityFor } = this.#parts;
    const { host, port = 443 } = parseAuthority(authority) ?? {};
    if (!host || caller.origin) throw malformed();
    const target = { host, port };
    const { origin: plainOrigin } = new URL(`http://${formatAuthority(target)}`);
    if (isDoor(host) || plainOrigin === proxyUrl) {
      if (isDoor(host) && port !== 80)
        throw new BerthError("egress-denied", `Ask for http://${host}, without TLS.`);
      // Some clients tunnel plain HTTP too.
      client.write(tunnelOpened);
      return this.accept(client, { ...caller, origin: plainOrigin });
    }
    await this.#consider(target, caller);
    const registry = registries.at(target);
    const reach = this.#reach(target, caller);

    // TLS is ended here only to add a credential, or to stand in for another registry.
    if (registry ? registries.hasCredentials(registry) : !reach && looksLikeRegistry(target)) {
      const origin = registry?.origin ?? `${port === 80 ? "http" : "https"}://${host}`;
      const secureContext = origin.startsWith("https:") && (await identityFor(host));
      client.write(tunnelOpened);
      const inner = secureContext
        ? new TLSSocket(client, { isServer: true, secureContext })
        : client;
      return this.accept(inner, { ...caller, origin });
    }

    if (!reach) throw notAllowed(target);
    const server = await upstream.connect(target, reach);
    if (client.destroyed) return void server.destroy();
    client.write(tunnelOpened);
    client.once("close", () => server.destroySoon());
    server.once("close", () => client.destroySoon());
    client.pipe(server).pipe(client);
  }

  async #forward(
    request: IncomingMessage,
    response: ServerResponse,
    caller: Caller,
  ): Promise<void> {
    const { registries, serveDoor } = this.#parts;
    const { method = "GET", url: given = "" } = request;
    const address = given.startsWith("/") ? `${caller.origin ?? proxyUrl}${given}` : given;
    const asked = meantUrl(address);
    if (!asked || !/^https?:/.test(address)) throw malformed();
    if (serveDoor && isDoor(asked.hostname)) {
      const callOut: DoorRequest["callOut"] = (url, options) =>
        this.#passOn(response, url, "any", options);
      return serveDoor({ request, response, url: asked, layer: caller.layer, callOut });
    }
    await this.#consider(targetOf(asked), caller);
    const url = this.#reach(targetOf(asked), caller)
      ? asked
      : (registries.standIn(method, asked) ?? asked);
    const reach = this.#reach(targetOf(url), caller);
    if (!reach) throw notAllowed(targetOf(url));

    const headers = endToEnd(request.headers);
    if (url !== asked) delete headers.authorization;
    const authorization = registries.authorization(method, url);
    if (authorization) {
      headers.authorization = authorization;
      // Some servers let a header turn a read into a write.
      for (const name of Object.keys(headers)) if (/^x-.*method/.test(name)) delete headers[name];
    }
    const outgoing = await this.#passOn(response, url, reach, { method, headers });
    outgoing.on("error", (error) => this.#fail(response, error, caller));
    outgoing.once("response", (answer) => {
      const status = answer.statusCode ?? 0;
      if (status < 200) return void answer.destroy();
      // A session cookie would be the credential by another name.
      if (authorization) delete answer.headers["set-cookie"];
      response.writeHead(status, endToEnd(answer.headers));
      pipeline(answer, response, () => {});
    });
  }

  /** Sends a request's body on, and hangs up when the guest does. */
  async #passOn(
    response: ServerResponse,
    url: URL,
    reach: Reach,
    options: RequestOptions,
  ): Promise<ClientRequest> {
    const { req: request } = response;
    const outgoing = await this.#parts.upstream.request(url, reach, options);
    request.pipe(outgoing.on("error", () => {}));
    // A guest may read no answer until it has sent everything.
    outgoing.once("close", () => request.resume());
    response.once(
      "close",
      () => (response.writableFinished && request.complete) || outgoing.destroy(),
    );
    if (request.socket.destroyed) outgoing.destroy();
    return outgoing;
  }

  #consider(target: Target, caller: Caller): Promise<void> {
    return this.#parts.registries.sources.consider(
      target,
      this.#reach(target, caller) !== undefined,
    );
  }

  #reach(target: Target, caller: Caller): Reach | undefined {
    const { registries } = this.#parts;
    if (registries.at(target)) return "any";
    // A company's registry keeps its downloads beside it, on the company's network.
    if (allowedReach(target, registries.sources.downloadHosts)) return "private";
    return allowedReach(target, caller.allowHosts());
  }

  #fail(response: ServerResponse, error: unknown, caller: Caller): void {
    if (response.headersSent) return void response.destroy();
    const { status, reason, body } = this.#explain(error, caller);
    response.writeHead(status, reason, { "content-type": "text/plain" }).end(body);
  }

  /** The status line carries the message too, since that is all that many clients show. */
  #explain(error: unknown, { refusals }: Caller): { status: number; reason: string; body: string } {
    const { message, code } = error as NodeJS.ErrnoException;
    const isRefusal = error instanceof BerthError;
    const text = isRefusal ? refusals.explain(error) : `egress-failed: ${message || code}`;
    if (isRefusal && refusals.mayLog()) this.#parts.log?.info({ code }, message);
    return {
      status: isRefusal ? 403 : 502,
      reason: text.replace(/[^ -~]/g, " "),
      body: `${text}\n`,
    };
  }
}

function malformed(): BerthError {
  return new BerthError(
    "egress-denied",
    "This is Berth's egress proxy. Ask it for an absolute URL.",
  );
}
