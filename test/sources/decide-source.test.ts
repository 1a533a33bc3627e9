import { expect, test } from "vitest";
import { decideSource } from "#berth/machines/decide-source";

const https = "https://forge.test/acme/app.git";
const ssh = "git@forge.test:acme/app.git";

test.each([
  [https, "../lib.git", [], "anonymous https://forge.test/acme/lib.git"],
  [https, "../../other/lib", [], "anonymous https://forge.test/other/lib"],
  [https, "git@FORGE.test:other/lib.git", [], "anonymous https://forge.test/other/lib.git"],
  [https, "git://forge.test/other/lib", [], "anonymous https://forge.test/other/lib"],
  [ssh, "../lib.git", [], "anonymous https://forge.test/acme/lib.git"],
  [https, "./", [], `trusted ${https}`],
  [https, "git@forge.test:acme/app", [], `trusted ${https}`],
  [ssh, "../lib.git", ["git@forge.test:acme/*"], "trusted git@forge.test:acme/lib.git"],
  [ssh, "../lib", ["https://forge.test/acme/*"], "trusted https://forge.test/acme/lib"],
  [https, "../lib.git", ["https://forge.test/acme/lib"], "trusted https://forge.test/acme/lib"],
  [https, "../lib-2", ["https://forge.test/acme/lib"], "anonymous https://forge.test/acme/lib-2"],
  [https, "../../acme-2/a", ["https://forge.test/acme/*"], "anonymous https://forge.test/acme-2/a"],
  [https, "http://else.test/a", ["https://else.test/*"], "trusted https://else.test/a"],
  ["/git/app", "../lib", ["/git/*"], "trusted /git/lib"],
  [https, "https://else.test/a", ["https://else.test/*", "!https://else.test/a"], "skipped"],
  [https, "https://else.test/a", [], "another host"],
  [https, "git@github.com:other/lib.git", [], "anonymous https://github.com/other/lib.git"],
  ["/git/app", "http://gitlab.com/a/b", [], "anonymous https://gitlab.com/a/b"],
  [https, "https://github.com.else.test/a", [], "another host"],
  [https, "https://github.com:8443/a", [], "another port"],
  [https, "https://name@else.test/a", ["!*"], "skipped"],
  [https, "../lib", ["!*"], "anonymous https://forge.test/acme/lib"],
  [https, "https://forge.test.else.test/a", [], "another host"],
  [https, "https://forge.test:8443/a", [], "another port"],
  [https, "https://else.test:8443/a", ["https://else.test/*"], "another host"],
  [https, "/git/secret", [], "a path on the server"],
  [https, "file:///git/secret", [], "a path on the server"],
  ["/git/app", "../secret", [], "a path on the server"],
  ["/git/app", "../../etc", ["/git/*"], "a path on the server"],
  ...[
    "../../../else.test/a",
    "https://forge.test/acme/../secret/a",
    "https://forge.test/acme/%2e%2e/secret/a",
    "../a/../../secret/a",
    "https://forge.test/acme/a?next=else",
    "https://name:token@forge.test/acme/a",
    "https://forge.test@else.test/a",
    "ssh://-oProxyCommand=x/a",
    "ext::sh -c x",
    "../a\nb",
    "lib",
  ].map((written) => [https, written, ["https://forge.test/acme/*"], "not a plain git URL"]),
])("in %s, %j with %j: %s", (url, written, allowSources, expected) => {
  const { access, url: read, reason } = decideSource(written, url, { url, allowSources });
  if (reason) expect(reason).toContain(expected);
  else expect(`${access} ${read ?? ""}`.trim()).toBe(expected);
});
