import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { connect, isIP, type Socket } from "node:net";
import * as tls from "node:tls";
import { basic, type NpmConfig } from "./npm-config.ts";
import {
  formatAuthority,
  isLoopback,
  isWithinReach,
  type Reach,
  type Target,
  targetOf,
} from "./policy.ts";
import { resolvesInside } from "./refusals.ts";

const connectLimitMs = 30_000;

const maxTextLength = 64 * 1024;

/** An idle connection to a registry is dropped before the registry's own limit can race with it. */
const keepAliveMs = 4000;

/** The proxy's way to the outside: direct, or through the host's own proxy. */
export class Upstream {
  readonly #config: NpmConfig;
  /** Pools connections, each checked when it was made, so no two reaches share one. */
  readonly #pools = new Map<string, http.Agent>();
  #trust: tls.SecureContext | undefined;

  constructor(config: NpmConfig) {
    this.#config = config;
  }

  /** Connects to the very addresses that it checked, so a name cannot change in between. */
  async connect(target: Target, reach: Reach): Promise<Socket> {
    const proxy = this.#proxyFor("https", target);
    const addresses = await resolveWithin(target, reach, proxy !== undefined);
    if (proxy) return this.#tunnel(proxy, target);
    const socket = connect({
      ...target,
      allowHalfOpen: true,
      noDelay: true,
      autoSelectFamily: true,
      lookup: (_host, _options, answer) => answer(null, addresses),
    });
    await established(
      socket,
      once(socket, "connect", { signal: AbortSignal.timeout(connectLimitMs) }),
    );
    return socket;
  }

  async request(url: URL, reach: Reach, options: http.RequestOptions): Promise<http.ClientRequest> {
    const target = targetOf(url);
    const headers = { ...options.headers, host: url.host };
    const proxy = url.protocol === "http:" && this.#proxyFor("http", target);
    if (proxy) {
      await resolveWithin(target, reach, true);
      return this.#askProxy(proxy, { ...options, headers, path: url.href });
    }
    const agent = this.#pool(url.protocol === "https:", reach);
    return http.request({ ...options, ...target, headers, path: url.pathname + url.search, agent });
  }

  /** The start of a registry's page, for the host's own reading. */
  async text(url: URL, authorization: string | undefined): Promise<string> {
    const headers = { accept: "text/html, */*", ...(authorization && { authorization }) };
    const signal = AbortSignal.timeout(connectLimitMs);
    const request = (await this.request(url, "any", { headers, signal })).end();
    const [answer] = await established(request, once(request, "response"));
    let text = "";
    for await (const chunk of answer) {
      text += chunk;
      if (text.length > maxTextLength) break;
    }
    if (answer.statusCode !== 200) throw new Error(`${url.host} answered ${answer.statusCode}`);
    return text;
  }

  close(): void {
    for (const pool of this.#pools.values()) {
      for (const socket of Object.values(pool.freeSockets).flat()) socket?.destroy();
    }
  }

  #pool(isSecure: boolean, reach: Reach): http.Agent {
    const name = JSON.stringify([isSecure, reach]);
    const known = this.#pools.get(name);
    if (known) return known;
    const open = async (target: Target): Promise<Socket> => {
      const socket = await this.connect(target, reach);
      socket.allowHalfOpen = false;
      if (!isSecure) return socket;
      const servername = isIP(target.host) ? undefined : target.host;
      return tls.connect({ socket, host: target.host, servername, secureContext: this.#trusted() });
    };
    const pool = Object.assign(new http.Agent({ keepAlive: true, timeout: keepAliveMs }), {
      createConnection(
        { host, port }: Target,
        done: (error: unknown, socket?: Socket) => void,
      ): void {
        open({ host, port }).then((socket) => done(null, socket), done);
      },
    });
    this.#pools.set(name, pool);
    return pool;
  }

  #trusted(): tls.SecureContext {
    this.#trust ??= tls.createSecureContext({ ca: this.#config.certificates });
    return this.#trust;
  }

  #proxyFor(scheme: "http" | "https", { host, port }: Target): URL | undefined {
    const { [scheme]: proxy, except } = this.#config.proxies;
    const isExcepted = except
      .toLowerCase()
      .split(/[\s,]+/)
      .map((entry) => entry.replace(/^\*?\./, "").replace(`:${port}`, ""))
      .some((entry) => entry === "*" || `.${host}`.endsWith(`.${entry}`));
    if (!proxy || isExcepted || isLoopback(host)) return undefined;
    return new URL(proxy.includes("://") ? proxy : `http://${proxy}`);
  }

  #askProxy(proxy: URL, options: http.RequestOptions): http.ClientRequest {
    const login = decodeURIComponent(`${proxy.username}:${proxy.password}`);
    const headers = {
      ...options.headers,
      ...(proxy.username && { "proxy-authorization": basic(login) }),
    };
    const request = { ...options, ...targetOf(proxy), headers, agent: false };
    if (proxy.protocol !== "https:") return http.request(request);
    return https.request({ ...request, servername: proxy.hostname, ca: this.#config.certificates });
  }

  async #tunnel(proxy: URL, target: Target): Promise<Socket> {
    const path = formatAuthority(target);
    const request = this.#askProxy(proxy, {
      method: "CONNECT",
      path,
      headers: { host: path },
    }).end();
    const connected = once(request, "connect", { signal: AbortSignal.timeout(connectLimitMs) });
    const [{ statusCode }, socket, head] = await established(request, connected);
    if (statusCode !== 200) {
      socket.destroy();
      throw new Error(`the host's own proxy answered ${statusCode}`);
    }
    socket.unshift(head);
    return socket.on("error", () => {});
  }
}

function established<Result>(
  attempt: Socket | http.ClientRequest,
  outcome: Promise<Result>,
): Promise<Result> {
  attempt.on("error", () => {});
  outcome.catch(() => attempt.destroy());
  return outcome;
}

/** Behind a proxy a host often cannot resolve names, and then leaves that to the proxy. */
async function resolveWithin(
  target: Target,
  reach: Reach,
  isProxied: boolean,
): Promise<LookupAddress[]> {
  const addresses = await lookup(target.host, { all: true }).catch((error) => {
    if (isProxied) return [];
    throw error;
  });
  const barred = addresses.find(({ address }) => !isWithinReach(address, reach));
  if (!barred) return addresses;
  throw resolvesInside(target, barred.address);
}
