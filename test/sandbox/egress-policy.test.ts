import { expect, it } from "vitest";
import { allowedHost } from "#berth/http/contract/fields";
import { allowedReach, isWithinReach } from "#berth/sandbox/egress/policy";
import { commandToAllow } from "#berth/sandbox/egress/refusals";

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
  ["100.100.100.200", "any"],
  ["fd00:ec2::254", "any"],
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
  ["a.test", "a.test", 443, "public"],
  [" A.Test. ", "a.test", 80, "public"],
  ["a.test", "a.test", 22, undefined],
  ["a.test", "b.a.test", 443, undefined],
  ["a.test:22", "a.test", 22, "public"],
  ["a.test:80", "a.test", 443, undefined],
  ["*.a.test", "c.b.a.test", 443, "public"],
  ["*.a.test", "a.test", 443, undefined],
  ["*.a.test", "evila.test", 443, undefined],
  ["*", "a.test", 443, undefined],
  ["localhost:3000", "localhost", 3000, "any"],
  ["10.0.0.1", "10.0.0.1", 443, "any"],
  ["[::1]:3000", "::1", 3000, "any"],
  ["10.1.0.0/16:5432", "10.1.2.3", 5432, "any"],
  ["10.1.0.0/16", "10.2.0.1", 443, undefined],
  ["[fd12::]/16", "fd12::1", 443, "any"],
  ["0.0.0.0/0", "169.254.1.1", 80, undefined],
  ["0.0.0.0/0", "127.0.0.1", 80, undefined],
  ["b.test@a.test", "a.test", 443, undefined],
])("the entry %j gives %s:%i a reach of %s", (entry, host, port, reach) => {
  expect(allowedReach({ host, port }, [entry])).toBe(reach);
});

it.each([
  [[], "10.1.2.3", false],
  [["10.1.2.3"], "10.1.2.3", true],
  [["10.1.2.3:22"], "10.1.2.3", false],
  [["10.1.0.0/16"], "::ffff:10.1.2.3", true],
  [["10.1.0.0/16"], "10.2.0.1", false],
  [["10.1.0.0/16"], "203.0.113.7", true],
  [["127.0.0.0/8"], "127.0.0.1", false],
  [["127.0.0.1"], "127.0.0.1", true],
])("an allowed name, beside %j, may resolve to %s: %s", (others, address, isAllowed) => {
  const reach = allowedReach({ host: "a.test", port: 443 }, ["a.test", ...others]);
  expect(isWithinReach(address, reach)).toBe(isAllowed);
});

it("advises a command only for a host that is safe to paste, and that the command takes", () => {
  for (const entry of ["a_b.test:8443", "10.0.0.1", "[::1]:80"]) {
    expect(commandToAllow("repo:a/b", entry)).toContain(entry);
    expect(allowedHost.parse(entry)).toBe(entry);
  }
  for (const entry of ["$(id).test", "a;b", "*.test", "--remove", "a'b"]) {
    expect(commandToAllow("repo:a/b", entry)).toBeUndefined();
  }
  for (const entry of ["a.test:99999", "10.0.0.0/33", "a.test/8", "[::g]", "10.0.0.256", "*"]) {
    expect(allowedHost.safeParse(entry).success).toBe(false);
  }
});
