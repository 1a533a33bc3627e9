import { expect, test } from "vitest";
import { isOutOfReach, labelIn, originAt } from "#berth/http/previews/address";
import { cookieName, headersForBrowser, isOwnRequest } from "#berth/http/previews/headers";
import { Passes } from "#berth/http/previews/passes";

const label = { port: 3000, site: "a".repeat(20) };
const name = `3000-${label.site}`;
const origin = `https://${name}.preview.test`;

test("a pass ends on time, and when a token changes", () => {
  const key = Buffer.from("key");
  const passes = new Passes(key, ["admin"]);
  const pass = passes.issue("link", label, 1000);
  expect(passes.admits(pass, "link", label, 999)).toBe(true);
  expect(passes.admits(pass, "link", label, 1000)).toBe(false);
  expect(passes.admits(pass.replace("1000", "9000"), "link", label, 999)).toBe(false);
  expect(new Passes(key, ["new"]).admits(pass, "link", label, 999)).toBe(false);
});

test.each([
  [`${name}.preview.test`, origin],
  [`${name}.PREVIEW.test:7420`.toUpperCase(), origin],
  [`${name}.localhost:9000`, `http://${name}.localhost:9000`],
  [`${name}.berth.test`, undefined],
  [`${name}.localhost@a.test`, undefined],
])("the host %s has the origin %s", (host, expected) => {
  expect(originAt(host, labelIn(host), new URL("https://preview.test"))).toBe(expected);
});

const fetched = (site, mode, dest) => ({
  "sec-fetch-site": site,
  "sec-fetch-mode": mode,
  "sec-fetch-dest": dest,
});

test.each([
  ["POST", { "sec-fetch-site": "same-origin", origin: "null" }, true],
  ["GET", fetched("cross-site", "navigate", "document"), true],
  ["POST", fetched("same-site", "navigate", "document"), false],
  ["GET", fetched("same-site", "no-cors", "empty"), false],
  ["GET", fetched("same-site", "navigate", "iframe"), false],
  ["GET", { origin: "null" }, false],
])("a cookie vouches for %s with %j: %s", (method, headers, expected) => {
  expect(isOwnRequest(method, headers, origin)).toBe(expected);
});

test("an answer reaches nothing beyond its own origin", () => {
  const headers = {
    "set-cookie": ["a=1;  DOMAIN =preview.test; Secure", "=berth_preview=x", "__Host-Berth_x=1"],
    "clear-site-data": '"cookies"',
    "x-accel-redirect": "/internal",
    location: "http://localhost:3001/",
  };
  expect(headersForBrowser(headers, { origin, port: 3000 })).toEqual({
    "set-cookie": ["a=1; Secure"],
    location: "http://localhost:3001/",
  });
  expect(cookieName(origin)).toMatch(/^__Host-/);
});

test.each([
  [`http://${name}.localhost:7420`, "http://127.0.0.1:7420", false],
  [`http://${name}.localhost:7420`, "http://localhost:9000", true],
  [`http://${name}.localhost:7420`, "http://berth.test:7420", true],
  [origin, "https://berth.test", false],
])("%s needs forwarding for a client of %s: %s", (preview, server, expected) => {
  expect(isOutOfReach(new URL(preview), new URL(server))).toBe(expected);
});
