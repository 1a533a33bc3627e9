import type { IncomingHttpHeaders } from "node:http";
import { passPrefix } from "./passes.ts";

/** The two ends of a preview: the origin that a browser sees, and the port in the workspace. */
export interface Ends {
  origin: string;
  port: number;
}

/** Every cookie of Berth's is named so, whichever page set it. */
const berthCookie = /^\s*(__(host|secure)-)?berth[_-]/i;

/** What proxies add. A server that believed them would find its Host and Origin at odds. */
const withheldFromServer = /^(forwarded|x-forwarded-.*|x-real-ip|x-berth-.*)$/;

/** What would reach beyond the preview's origin, or give orders to a proxy in front of Berth. */
const withheldFromBrowser =
  /^(clear-site-data|strict-transport-security|alt-svc|x-accel-(?!buffering).*|x-sendfile)$/;

const loopbackNames = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];

/** Over HTTPS the prefix keeps a sibling preview's script from planting one of that name. */
export function cookieName(origin: string): string {
  return origin.startsWith("https:") ? "__Host-berth_preview" : "berth_preview";
}

export function cookiesNamed(name: string, header = ""): string[] {
  return header
    .split(";")
    .map((cookie) => cookie.trim())
    .filter((cookie) => cookie.startsWith(`${name}=`))
    .map((cookie) => cookie.slice(name.length + 1));
}

/**
 * Whether a cookie may vouch for a request: it comes from the preview's own pages, or is a plain
 * visit. SameSite is not enough, since the previews under one domain are one site.
 */
export function isOwnRequest(
  method: string,
  headers: IncomingHttpHeaders,
  origin: string,
): boolean {
  const site = headers["sec-fetch-site"];
  if (site === undefined) return (headers.origin ?? origin) === origin;
  if (site === "same-origin" || site === "none") return true;
  // A visit that the preview's service worker passes on has no destination.
  const isVisit = /^navigate (document|empty)$/.test(
    `${headers["sec-fetch-mode"]} ${headers["sec-fetch-dest"]}`,
  );
  return method === "GET" && isVisit;
}

/** A request as if a browser in the workspace had made it, without anything of Berth's. */
export function headersForServer(
  headers: IncomingHttpHeaders,
  { origin, port }: Ends,
  isBerthBearer: (header: string) => boolean,
): IncomingHttpHeaders {
  const host = `localhost:${port}`;
  const { authorization = "", cookie = "", referer = "" } = headers;
  const isAppsOwn = !authorization.includes(passPrefix) && !isBerthBearer(authorization);
  const cookies = cookie.split(";").filter((one) => !berthCookie.test(one));
  const local = (url = ""): string =>
    `${url}/`.startsWith(`${origin}/`) ? `http://${host}${url.slice(origin.length)}` : url;
  return changed(headers, withheldFromServer, {
    host,
    authorization: isAppsOwn ? authorization : "",
    cookie: cookies.join(";").trim(),
    origin: local(headers.origin),
    referer: referer.includes(passPrefix) ? "" : local(referer),
  });
}

/** An answer whose redirects stay in the preview, and whose cookies are the preview's alone. */
export function headersForBrowser(
  headers: IncomingHttpHeaders,
  { origin, port }: Ends,
): IncomingHttpHeaders {
  const outside = (text = ""): string => {
    const url = URL.parse(text.startsWith("//") ? `http:${text}` : text);
    const isLocal = url && loopbackNames.includes(url.hostname) && Number(url.port || 80) === port;
    return isLocal ? origin + url.pathname + url.search + url.hash : text;
  };
  return changed(headers, withheldFromBrowser, {
    location: outside(headers.location),
    // A cookie without a name is sent back as its bare value, which could spell any name.
    "set-cookie": (headers["set-cookie"] ?? [])
      .filter((cookie) => !berthCookie.test(cookie.replace(/^\s*=/, "")))
      .map((cookie) => cookie.replace(/;\s*domain\s*=[^;]*/gi, "")),
  });
}

/** An empty change takes its header away. */
function changed(
  headers: IncomingHttpHeaders,
  withheld: RegExp,
  changes: IncomingHttpHeaders,
): IncomingHttpHeaders {
  return Object.fromEntries(
    Object.entries({ ...headers, ...changes }).filter(
      ([name, value]) => !withheld.test(name) && !(name in changes && !value?.length),
    ),
  );
}
