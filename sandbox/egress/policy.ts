import { BlockList, isIP } from "node:net";

/** A host as a URL normalizes it, without IPv6's brackets. */
export interface Target {
  host: string;
  port: number;
}

/** How far the addresses that a name resolves to may go. `named` ones count beside the public. */
export type Reach = "public" | "private" | "any" | { named: readonly string[] };

function ranges(...subnets: string[]): BlockList {
  const list = new BlockList();
  for (const subnet of subnets) {
    const [address = "", bits = widthOf(address)] = subnet.split("/");
    list.addSubnet(address, Number(bits), familyOf(address));
    // NAT64 would carry these to the same IPv4 range.
    if (isIP(address) === 4) list.addSubnet(`64:ff9b::${address}`, 96 + Number(bits), "ipv6");
  }
  return list;
}

const familyOf = (address: string): "ipv4" | "ipv6" => (isIP(address) === 6 ? "ipv6" : "ipv4");

const widthOf = (address: string): number => (isIP(address) === 6 ? 128 : 32);

const holds = (list: BlockList, address: string): boolean => list.check(address, familyOf(address));

const loopback = ranges("127.0.0.0/8", "::1/128");

/** The host itself and its link, where a cloud keeps its metadata, and what is no single host. */
const local = ranges(
  ...["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"],
  ...["::/96", "fe80::/10", "ff00::/8"],
  // The metadata of Alibaba, Azure, Oracle, AWS and Google, outside the link's own range.
  ...["100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::/32", "fd20:ce::254"],
);

const internal = ranges(
  ...["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16"],
  ...["198.18.0.0/15", "64:ff9b:1::/48", "2001::/32", "2002::/16", "fc00::/7", "fec0::/10"],
);

export function isWithinReach(address: string, reach: Reach): boolean {
  if (reach === "any") return true;
  if (typeof reach === "object" && isNamed(address, reach.named)) return true;
  return !holds(local, address) && (reach === "private" || !holds(internal, address));
}

/** However wide a range is, the host itself and its link must be named address by address. */
function isNamed(address: string, named: readonly string[]): boolean {
  const counted = holds(local, address) ? named.filter((one) => !one.includes("/")) : named;
  return holds(ranges(...counted), address);
}

export function isLoopback(host: string): boolean {
  return host === "localhost" || (isIP(host) !== 0 && holds(loopback, host));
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

/** The name, wildcard, address or range of an entry of `allowHosts`, if it covers the port. */
function patternFor(port: number, entry: string): string | undefined {
  const [range = "", bits] = /\/(\d+)(?=:\d+$|$)/.exec(entry) ?? [];
  const { host, port: given } = parseAuthority(entry.replace(range, "")) ?? {};
  if (!host || !(given === undefined ? [80, 443] : [given]).includes(port)) return undefined;
  return !range || (isIP(host) && Number(bits) <= widthOf(host)) ? host + range : undefined;
}

/**
 * What `allowHosts` grants for a target, if anything. An entry without a port means 80 and 443.
 * Whoever owns a name chooses its addresses, so it reaches public ones, and those that are named.
 */
export function allowedReach(
  { host, port }: Target,
  allowHosts: readonly string[],
): Reach | undefined {
  const patterns = allowHosts.flatMap((entry) => patternFor(port, entry.trim()) ?? []);
  const named = patterns.filter((pattern) => isIP(pattern.replace(/\/\d+$/, "")));
  if (isIP(host)) return isNamed(host, named) ? "any" : undefined;
  const covers = (pattern: string): boolean =>
    pattern === host || (pattern.startsWith("*.") && host.endsWith(pattern.slice(1)));
  if (!patterns.some(covers)) return undefined;
  if (host === "localhost") return "any";
  return named.length > 0 ? { named } : "public";
}
