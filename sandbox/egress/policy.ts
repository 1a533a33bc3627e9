import { BlockList, isIP } from "node:net";

/** A host as a URL normalizes it, without IPv6's brackets. */
export interface Target {
  host: string;
  port: number;
}

/** How far the addresses that a name resolves to may go. */
export type Reach = "public" | "private" | "any";

function ranges(...subnets: string[]): BlockList {
  const list = new BlockList();
  for (const subnet of subnets) {
    const [address = "", bits] = subnet.split("/");
    list.addSubnet(address, Number(bits), familyOf(address));
    // NAT64 would carry these to the same IPv4 range.
    if (isIP(address) === 4) list.addSubnet(`64:ff9b::${address}`, 96 + Number(bits), "ipv6");
  }
  return list;
}

const familyOf = (address: string): "ipv4" | "ipv6" => (isIP(address) === 6 ? "ipv6" : "ipv4");

const loopback = ranges("127.0.0.0/8", "::1/128");

/** The host itself and its link, where a cloud keeps its metadata, and what is no single host. */
const local = ranges(
  ...["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"],
  ...["::/96", "fe80::/10", "ff00::/8"],
);

const internal = ranges(
  ...["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16"],
  ...["198.18.0.0/15", "64:ff9b:1::/48", "2002::/16", "fc00::/7", "fec0::/10"],
);

export function isWithinReach(address: string, reach: Reach): boolean {
  if (reach === "any") return true;
  if (local.check(address, familyOf(address))) return false;
  return reach === "private" || !internal.check(address, familyOf(address));
}

export function isLoopback(host: string): boolean {
  return host === "localhost" || (isIP(host) !== 0 && loopback.check(host, familyOf(host)));
}

export function targetOf(url: URL): Target {
  const host = url.hostname.replace(/^\[|\]$|\.$/g, "");
  return { host, port: Number(url.port || (url.protocol === "https:" ? 443 : 80)) };
}

/** Reads `host` or `host:port`. */
export function parseAuthority(authority: string): { host: string; port?: number } | undefined {
  const url = `http://${isIP(authority) === 6 ? `[${authority}]` : authority}`;
  if (/[/@?#\\]/.test(authority) || !URL.canParse(url)) return undefined;
  const { host, port } = targetOf(new URL(url));
  return /:\d+$/.test(url) ? { host, port } : { host };
}

export function formatAuthority({ host, port }: Target): string {
  return isIP(host) === 6 ? `[${host}]:${port}` : `${host}:${port}`;
}

/**
 * What `allowHosts` grants for a target, if anything. An entry without a port means 80 and 443.
 * Anyone may own a name under a wildcard, so it reaches public addresses only. An exact name also
 * reaches private ones. The host itself and its link must be named outright.
 */
export function allowedReach(
  { host, port }: Target,
  allowHosts: readonly string[],
): Reach | undefined {
  const patterns = allowHosts
    .flatMap((entry) => parseAuthority(entry.trim()) ?? [])
    .filter((entry) =>
      entry.port === undefined ? port === 80 || port === 443 : entry.port === port,
    )
    .map((entry) => entry.host);
  if (patterns.includes(host)) return isIP(host) || isLoopback(host) ? "any" : "private";
  const isUnder = (pattern: string): boolean =>
    pattern.startsWith("*.") && host.endsWith(pattern.slice(1));
  return patterns.some(isUnder) ? "public" : undefined;
}
