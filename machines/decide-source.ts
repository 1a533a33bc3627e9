import type { Repository } from "./repository.ts";

/** How the host may read a URL that a `.gitmodules` or `.lfsconfig` names. */
export type SourceDecision =
  | { access: "trusted" | "anonymous"; url: string }
  | { access: "skipped" }
  | { access: "refused"; reason: string };

interface Address {
  scheme: string;
  /** With `user@` and `:port`, if it has them. Empty for a path on the server. */
  authority: string;
  host: string;
  path: string;
  /** Written `host:path`. */
  isShort: boolean;
}

/** What they show to a stranger is public, and none of them is inside the server's network. */
const publicForges = new RegExp(
  "^((github|gitlab)\\.com|(bitbucket|codeberg|sourceware)\\.org|git\\.sr\\.ht|" +
    "gitlab\\.(freedesktop|gnome)\\.org|[\\w-]+\\.googlesource\\.com)$",
);

/** Leaves out whatever would be refused. */
const allTheRest = "!*";

/**
 * Anyone who can push a branch writes those files. So the server's credentials go only to the
 * repository itself and to what an admin listed. Anything else must be on the repository's own
 * host or a public forge, and is read as a stranger would read it.
 *
 * @param parent The URL that a relative one starts from.
 */
export function decideSource(
  written: string,
  parent: string,
  { url, allowSources = [] }: Pick<Repository, "url" | "allowSources">,
): SourceDecision {
  const refuse = (reason: string): SourceDecision =>
    allowSources.includes(allTheRest) ? { access: "skipped" } : { access: "refused", reason };
  const own = parse(url);
  const source = /^\.\.?\//.test(written) ? join(parse(parent), written) : parse(written);
  if (!source || !isPlain(source)) return refuse("it is not a plain git URL without a credential");

  const skipping = allowSources.filter((entry) => entry.startsWith("!"));
  if (skipping.some((entry) => match(entry.slice(1), source))) return { access: "skipped" };
  for (const entry of [url, ...allowSources.filter((each) => !skipping.includes(each))]) {
    const allowed = match(entry, source);
    if (allowed) return { access: "trusted", url: format(allowed) };
  }
  if (source.host === "") return refuse(`${source.path} is a path on the server`);
  const isOwnHost = source.host === own?.host;
  if (!isOwnHost && !publicForges.test(source.host)) {
    return refuse(`${format(source)} is on another host`);
  }
  const base = isOwnHost && own.scheme !== "ssh" ? own : parse(`https://${source.host}/`);
  if (!base || isOtherPort(source, base)) return refuse(`${format(source)} is on another port`);
  return { access: "anonymous", url: format({ ...base, path: source.path }) };
}

/** The source as the entry would write it, so that the admin chooses between SSH and HTTPS. */
function match(entry: string, source: Address): Address | undefined {
  const isPrefix = entry.endsWith("/*");
  const allowed = parse(isPrefix ? entry.slice(0, -1) : entry);
  if (allowed?.host !== source.host || isOtherPort(source, allowed)) return undefined;
  const inner = (path: string): string => (source.host ? path.replace(/^\//, "") : path);
  if (isPrefix) {
    if (!inner(source.path).startsWith(inner(allowed.path))) return undefined;
    return {
      ...allowed,
      path: allowed.path + inner(source.path).slice(inner(allowed.path).length),
    };
  }
  const name = (path: string): string =>
    source.host ? inner(path).replace(/(\.git)?\/?$/, "") : path.replace(/\/$/, "");
  return name(allowed.path) === name(source.path) ? allowed : undefined;
}

function isOtherPort(one: Address, other: Address): boolean {
  const port = ({ authority }: Address): string | undefined =>
    authority.match(/:(\d+)$/)?.[1]?.replace(/^(22|80|443)$/, "") || undefined;
  return one.scheme === other.scheme && port(one) !== port(other);
}

function parse(url: string): Address | undefined {
  const local = url.match(/^(?:file:\/\/)?(\/.*)$/s)?.[1];
  if (local) return { scheme: "file", authority: "", host: "", path: local, isShort: false };
  const long = url.match(/^(https?|ssh|git):\/\/([^/]+)(\/.*)$/s);
  const short = url.match(/^()([^/:]+):(?!:|\/\/)(.*)$/s);
  const [, scheme, authority = "", path = ""] = long ?? short ?? [];
  const [, user, host] = authority.match(/^(\w[\w.-]*@)?(\w[\w.-]*|\[[\da-f:]+\])(:\d+)?$/i) ?? [];
  if (!host || (user && scheme?.startsWith("http"))) return undefined;
  return { scheme: scheme || "ssh", authority, host: host.toLowerCase(), path, isShort: !long };
}

/** As git does it: the parent's URL counts as a folder. */
function join(parent: Address | undefined, relative: string): Address | undefined {
  if (!parent) return undefined;
  const names = parent.path.replace(/\/+$/, "").split("/");
  const [, steps = "", rest = ""] = relative.match(/^((?:\.\.?\/)+)(.*)$/s) ?? [];
  for (const _ of steps.matchAll(/\.\./g)) if (!names.pop()) return undefined;
  return { ...parent, path: [...names, rest].join("/").replace(/\/$/, "") };
}

/** A server could read anything else as another path than the one that was checked. */
function isPlain({ path }: Address): boolean {
  const hasOddCharacter = /[\p{Cc}\\?#;%]/u.test(path.replaceAll("%20", " "));
  return !hasOddCharacter && path !== "" && !/(^|\/)\.\.?(\/|$)|^-|\/\//.test(path);
}

function format({ scheme, authority, path, isShort }: Address): string {
  if (scheme === "file") return path;
  return isShort ? `${authority}:${path}` : `${scheme}://${authority}/${path.replace(/^\//, "")}`;
}
