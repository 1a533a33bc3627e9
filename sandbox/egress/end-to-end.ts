import type { IncomingHttpHeaders } from "node:http";

const hopByHop = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|expect|http2-settings)$/;

/**
 * The headers that a proxy passes on. The length comes last: Node reads a Content-Disposition that
 * follows it as UTF-8, and then throws or sends other bytes, which may be line breaks.
 */
export function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  const { "content-length": length, ...others } = headers;
  const kept = Object.entries(others).filter(([name]) => !hopByHop.test(name));
  return { ...Object.fromEntries(kept), ...(length && { "content-length": length }) };
}
