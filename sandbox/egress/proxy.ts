import {
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type Server,
  type ServerResponse,
} from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream";
import { type SecureContext, TLSSocket } from "node:tls";
import { BerthError } from "../../actors/error.ts";
import type { SandboxesOptions, SandboxLog } from "../contract.ts";
import {
  allowedReach,
  formatAuthority,
  parseAuthority,
  type Reach,
  type Target,
  targetOf,
} from "./policy.ts";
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
interface Caller {
  layer: string;
  allowHosts(): readonly string[];
  /** Set inside a tunnel that the proxy ends itself. Its requests name only a path. */
  origin?: string;
}

const hopByHopHeaders = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|expect)$/;

/** No such name is ever looked up: the host answers for it. */
const isDoor = (host: string): boolean => host.endsWith(".berth.internal");

const tunnelOpened = "HTTP/1.1 200 Connection Established\r\n\r\n";

/** The one way out of every sandbox: an HTTP proxy that refuses what nobody has allowed. */
export class EgressProxy {
  readonly #parts: ProxyParts;
  readonly #callers = new WeakMap<object, Caller>();
  readonly #server: Server;

  constructor(parts: ProxyParts) {
    this.#parts = parts;
    this.#server = createServer({ requestTimeout: 0 }, (request, response) => {
      this.#forward(request, response).catch((error) => this.#fail(response, error));
    }).on("connect", (request: IncomingMessage, client: Socket, head: Buffer) => {
      client.unshift(head);
      this.#tunnel(request.url ?? "", client).catch((error) => {
        const { status, reason, body } = this.#explain(error);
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

  async #tunnel(authority: string, client: Socket): Promise<void> {
    const { registries, upstream, identityFor } = this.#parts;
    const caller = this.#callers.get(client) as Caller;
    const { host, port = 443 } = parseAuthority(authority) ?? {};
    if (!host || caller.origin) throw malformed();
    if (isDoor(host)) {
      if (port !== 80)
        throw new BerthError("egress-denied", `Ask for http://${host}, without TLS.`);
      // Some clients tunnel plain HTTP too.
      client.write(tunnelOpened);
      return this.accept(client, { ...caller, origin: `http://${host}` });
    }
    const target = { host, port };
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

    if (!reach) throw denied(target);
    const server = await upstream.connect(target, reach);
    if (client.destroyed) return void server.destroy();
    client.write(tunnelOpened);
    client.once("close", () => server.destroySoon());
    server.once("close", () => client.destroySoon());
    client.pipe(server).pipe(client);
  }

  async #forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { registries, upstream, serveDoor } = this.#parts;
    const caller = this.#callers.get(request.socket) as Caller;
    const { method = "GET", url: given = "" } = request;
    const address = given.startsWith("/") ? `${caller.origin}${given}` : given;
    if (!/^https?:/.test(address) || !URL.canParse(address)) throw malformed();
    const asked = new URL(address);
    if (serveDoor && isDoor(asked.hostname)) {
      return serveDoor({ request, response, url: asked, layer: caller.layer });
    }
    await this.#consider(targetOf(asked), caller);
    const url = this.#reach(targetOf(asked), caller)
      ? asked
      : (registries.standIn(method, asked) ?? asked);
    const reach = this.#reach(targetOf(url), caller);
    if (!reach) throw denied(targetOf(url));

    const headers = endToEnd(request.headers);
    if (url !== asked) delete headers.authorization;
    const authorization = registries.authorization(method, url);
    if (authorization) {
      headers.authorization = authorization;
      // Some servers let a header turn a read into a write.
      for (const name of Object.keys(headers)) if (/^x-.*method/.test(name)) delete headers[name];
    }
    const outgoing = await upstream.request(url, reach, { method, headers });
    outgoing.on("error", (error) => this.#fail(response, error));
    outgoing.once("response", (answer) => {
      const status = answer.statusCode ?? 0;
      if (status < 200) return void answer.destroy();
      // A session cookie would be the credential by another name.
      if (authorization) delete answer.headers["set-cookie"];
      response.writeHead(status, endToEnd(answer.headers));
      pipeline(answer, response, () => {});
    });
    response.once("close", () => response.writableFinished || outgoing.destroy());
    request.pipe(outgoing);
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
    return allowedReach(target, [...caller.allowHosts(), ...registries.sources.downloadHosts]);
  }

  #fail(response: ServerResponse, error: unknown): void {
    if (response.headersSent) return void response.destroy();
    const { status, reason, body } = this.#explain(error);
    response.writeHead(status, reason, { "content-type": "text/plain" }).end(body);
  }

  /** The status line carries the message too, since that is all that many clients show. */
  #explain(error: unknown): { status: number; reason: string; body: string } {
    const { message, code } = error as NodeJS.ErrnoException;
    const isRefusal = error instanceof BerthError;
    const text = isRefusal ? `${code}: ${message}` : `egress-failed: ${message || code}`;
    if (isRefusal) this.#parts.log?.info({ code }, message);
    return {
      status: isRefusal ? 403 : 502,
      reason: text.replace(/[^ -~]/g, " "),
      body: `${text}\n`,
    };
  }
}

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(
    Object.entries(headers).filter(([name]) => !hopByHopHeaders.test(name)),
  );
}

function denied(target: Target): BerthError {
  const entry = formatAuthority(target).replace(/:(80|443)$/, "");
  return new BerthError(
    "egress-denied",
    `Berth does not let this sandbox reach ${entry}. To allow it, add it to the repository's ` +
      `allowHosts (berth repo onboard --allow-host ${entry}).`,
  );
}

function malformed(): BerthError {
  return new BerthError(
    "egress-denied",
    "This is Berth's egress proxy. Ask it for an absolute URL.",
  );
}
