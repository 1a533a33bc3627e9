import { expect, it } from "vitest";
import { allowedReach, isWithinReach } from "#berth/sandbox/egress/policy";

it.each([
  ["203.0.113.7", "public"],
  ["172.32.0.1", "public"],
  ["2001:db8::1", "public"],
  ["64:ff9b::cb00:7107", "public"],
  ["10.1.2.3", "private"],
  ["172.31.0.1", "private"],
  ["192.168.0.1", "private"],
  ["100.64.0.1", "private"],
  ["fd12::1", "private"],
  ["::ffff:10.0.0.1", "private"],
  ["127.0.0.1", "any"],
  ["0.0.0.0", "any"],
  ["169.254.1.1", "any"],
  ["::", "any"],
  ["::1", "any"],
  ["fe80::1", "any"],
  ["::ffff:127.0.0.1", "any"],
  ["64:ff9b::7f00:1", "any"],
])("%s takes a reach of %s", (address, needed) => {
  const reaches = ["public", "private", "any"] as const;
  expect(reaches.find((reach) => isWithinReach(address, reach))).toBe(needed);
});

it.each([
  ["a.test", "a.test", 443, "private"],
  [" A.Test. ", "a.test", 80, "private"],
  ["a.test", "a.test", 22, undefined],
  ["a.test", "b.a.test", 443, undefined],
  ["a.test:22", "a.test", 22, "private"],
  ["a.test:80", "a.test", 443, undefined],
  ["*.a.test", "c.b.a.test", 443, "public"],
  ["*.a.test", "a.test", 443, undefined],
  ["*.a.test", "evila.test", 443, undefined],
  ["*", "a.test", 443, undefined],
  ["localhost:3000", "localhost", 3000, "any"],
  ["10.0.0.1", "10.0.0.1", 443, "any"],
  ["[::1]:3000", "::1", 3000, "any"],
  ["b.test@a.test", "a.test", 443, undefined],
])("the entry %j gives %s:%i a reach of %s", (entry, host, port, reach) => {
  expect(allowedReach({ host, port }, [entry])).toBe(reach);
});
