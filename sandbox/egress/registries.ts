import { unescape as decodePath } from "node:querystring";
import type { NpmConfig } from "./npm-config.ts";
import { formatAuthority, type Target, targetOf } from "./policy.ts";
import type { Sources } from "./sources.ts";

/** `/name/-/name-1.0.0.tgz`, with or without a scope. */
const tarballPath = /^\/(?:(@[\w.~-]+)(?:\/|%2f))?[\w.~-]+\/-\/(?:@[\w.~-]+\/)?[\w.~+-]+\.tgz$/i;

/** The host's package registries, and what the proxy does for each. */
export class Registries {
  readonly #config: NpmConfig;
  readonly #urls: readonly URL[];
  /** Those that are not npm's. */
  readonly sources: Sources;

  constructor(config: NpmConfig, sources: Sources) {
    this.sources = sources;
    this.#config = config;
    this.#urls = Object.values(config.registries).map((registry) => new URL(registry));
  }

  /** A registry that is served at this host and port. */
  at(target: Target): URL | undefined {
    return [...this.#urls, ...this.sources.urls].find(
      (url) => formatAuthority(targetOf(url)) === formatAuthority(target),
    );
  }

  hasCredentials(url: URL): boolean {
    const places = Object.keys(this.#config.credentials);
    return (
      places.some((place) => place.startsWith(`//${url.host}/`)) || this.sources.hasCredentials(url)
    );
  }

  /** The host's credential for a request, which only reads get. */
  authorization(method: string, url: URL): string | undefined {
    if (!isRead(method)) return undefined;
    // `/-/npm/v1/tokens`, `/-/user` and `/-/whoami` are about the account, not about packages.
    if (/\/-\/(npm\/v1\/(tokens|user)|user|whoami)(\/|$)/i.test(decodePath(url.pathname)))
      return undefined;
    return this.#npmAuthorization(url) ?? this.sources.authorization(url);
  }

  /** The credential with the longest path above the URL, as npm picks it. */
  #npmAuthorization(url: URL): string | undefined {
    // A forge may be the registry, and the same token would read the rest of its API.
    const isOfRegistry = ({ href, origin }: URL): boolean =>
      url.href.startsWith(href) || (origin === url.origin && url.pathname.endsWith(".tgz"));
    if (!this.#urls.some(isOfRegistry)) return undefined;
    const [longest] = Object.keys(this.#config.credentials)
      .filter((place) => `//${url.host}${url.pathname}`.startsWith(place))
      .sort((a, b) => b.length - a.length);
    return longest && this.#config.credentials[longest];
  }

  /**
   * Where the host's registries have a tarball that a lockfile pins to another public registry,
   * such as yarn's. The lockfile's hash vouches for it. Metadata has no such hash, so a package is
   * never resolved at a registry other than the one asked.
   */
  standIn(method: string, url: URL): URL | undefined {
    const tarball = tarballPath.exec(url.pathname);
    if (!tarball || !isRead(method) || !looksLikeRegistry(targetOf(url))) return undefined;
    const { registries } = this.#config;
    const registry = registries[tarball[1] ?? ""] ?? registries[""];
    return registry ? new URL(`.${url.pathname}`, registry) : undefined;
  }
}

/** npm's, yarn's and their mirrors' public registries all follow this convention. */
export function looksLikeRegistry({ host, port }: Target): boolean {
  return host.startsWith("registry.") && (port === 443 || port === 80);
}

const isRead = (method: string): boolean => method === "GET" || method === "HEAD";
