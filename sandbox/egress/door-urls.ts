import { proxyUrl } from "./guest-settings.ts";

/** No such name is ever looked up: the host answers for it. */
export const isDoor = (host: string): boolean => host.endsWith(".berth.internal");

/** A door's address for programs that ignore the proxy variables, as Node's `fetch` does. */
export function loopbackUrlOf(door: string): string {
  return `${proxyUrl}/${door}`;
}

/** What a request for that address means. The proxy's own port has nothing but doors. */
export function meantUrl(address: string): URL | undefined {
  const url = URL.parse(address);
  if (url?.origin !== proxyUrl) return url ?? undefined;
  const door = URL.parse(`http:/${url.pathname}${url.search}`);
  return door && isDoor(door.hostname) ? door : undefined;
}
