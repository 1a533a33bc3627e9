/** A git URL on another machine, taken apart. */
export interface Remote {
  isHttp: boolean;
  /** In lower case, and without the prefixes under which a forge also answers. */
  hostname: string;
  /** Empty for the scheme's own. */
  port: string;
  /** Its segments, without the last one's `.git`. */
  path: string[];
}

export interface Slug {
  owner: string;
  name: string;
}

/** `git@host:owner/name`, git's short form of an SSH URL. */
const scpForm = /^((?:[^@/:]+@)?(?:[\w.-]+|\[[\da-f:]+\])):(?!\/\/)/i;

/** Undefined for a path on this machine. */
export function remoteOf(url: string): Remote | undefined {
  const parsed = URL.parse(url.replace(scpForm, "ssh://$1/"));
  if (!parsed?.hostname || parsed.protocol === "file:") return undefined;
  const segments = parsed.pathname.split("/").filter(Boolean);
  return {
    isHttp: /^https?:$/.test(parsed.protocol),
    hostname: parsed.hostname.toLowerCase().replace(/^www\.|^ssh\.(?=github\.com$)/, ""),
    port: parsed.port,
    path: [...segments.slice(0, -1), ...segments.slice(-1).map(withoutSuffix)].filter(Boolean),
  };
}

/** The repository that a remote names on the forge at `forgeUrl`, if it is on that forge. */
export function slugOn(forgeUrl: string, remote: Remote): Slug | undefined {
  const forge = remoteOf(forgeUrl);
  if (!forge?.isHttp || forge.hostname !== remote.hostname) return undefined;
  // SSH has a port of its own, and knows nothing of the folder in which the pages are served.
  if (remote.isHttp && remote.port !== forge.port) return undefined;
  const folder = remote.isHttp ? forge.path : [];
  if (folder.some((segment, index) => segment !== remote.path[index])) return undefined;
  const [owner = "", name = "", ...rest] = remote.path.slice(folder.length);
  const isSlug = rest.length === 0 && [owner, name].every((word) => /^[\w.-]+$/.test(word));
  return isSlug ? { owner, name } : undefined;
}

/** Equal for every spelling of one repository's URL: any scheme, user, port or letter case. */
export function identityOf(url: string): string | undefined {
  const remote = remoteOf(url);
  return remote && [remote.hostname, ...remote.path].join("/").toLowerCase();
}

function withoutSuffix(segment: string): string {
  return segment.replace(/\.git$/i, "");
}
