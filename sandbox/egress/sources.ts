import { isIP } from "node:net";
import type { Ecosystem, FetchText, Source } from "./ecosystems/ecosystem.ts";
import { formatAuthority, isLoopback, type Target, targetOf } from "./policy.ts";

/** How long a registry that did not answer is left alone. */
const retryDelayMs = 10_000;

const isAt = ({ url }: Source, target: Target): boolean =>
  formatAuthority(targetOf(new URL(url))) === formatAuthority(target);

const folderOf = (url: string): string => new URL(url).href.replace(/\/?$/, "/");

/** The registries of Python, Cargo and Go. What is slow to find out is learned at first need. */
export class Sources {
  readonly #ecosystems: readonly Ecosystem[];
  readonly #fetchText: FetchText;
  readonly #sources: Source[];
  /** Where registries have said that their downloads are. */
  readonly #downloads: Source[] = [];
  readonly #lessons = new Map<object, Promise<void>>();

  constructor(ecosystems: readonly Ecosystem[], fetchText: FetchText) {
    this.#ecosystems = ecosystems;
    this.#fetchText = fetchText;
    this.#sources = ecosystems.flatMap(({ sources }) => sources);
  }

  get urls(): URL[] {
    return this.#sources.map(({ url }) => new URL(url));
  }

  /** As entries of `allowHosts`. */
  get downloadHosts(): string[] {
    return this.#downloads.map(({ url }) => formatAuthority(targetOf(new URL(url))));
  }

  /** Learns what bears on a request for this target. */
  async consider(target: Target, isAllowed: boolean): Promise<void> {
    for (const ecosystem of isAllowed ? [] : this.#ecosystems) {
      await this.#learn(ecosystem, async () => {
        this.#sources.push(...((await ecosystem.defaults?.(this.#fetchText)) ?? []));
      });
    }
    for (const source of this.#sources.filter((other) => other.downloads && isAt(other, target))) {
      await this.#learn(source, async () => {
        const url = new URL(String(await source.downloads?.(this.#fetchText)));
        const isOwn = url.origin === new URL(source.url).origin;
        const { host } = targetOf(url);
        // A registry's word is not enough to open a bare address, or to send a credential elsewhere.
        if (!isOwn && (isIP(host) || isLoopback(host))) return;
        this.#downloads.push({
          url: url.href,
          authorization: isOwn ? source.authorization : undefined,
        });
      });
    }
  }

  hasCredentials({ origin }: URL): boolean {
    return this.#sources.some(
      ({ url, authorization }) => authorization && new URL(url).origin === origin,
    );
  }

  /** The credential of the nearest registry above a URL. */
  authorization({ href, pathname }: URL): string | undefined {
    // A server that decodes the path first would be led out of the registry.
    if (/(\/|%2f|%5c)(\.|%2e){2}(\/|%2f|%5c|;|$)/i.test(pathname)) return undefined;
    return [...this.#sources, ...this.#downloads]
      .filter(({ url, authorization }) => authorization && href.startsWith(folderOf(url)))
      .sort((a, b) => b.url.length - a.url.length)[0]?.authorization;
  }

  #learn(subject: object, lesson: () => Promise<void>): Promise<void> {
    const forgetLater = (): void => {
      setTimeout(() => this.#lessons.delete(subject), retryDelayMs).unref();
    };
    const learning = this.#lessons.get(subject) ?? lesson().catch(forgetLater);
    this.#lessons.set(subject, learning);
    return learning;
  }
}
