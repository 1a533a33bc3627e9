import { expect, test } from "vitest";
import { findRepository } from "#berth/ui/cli/repository/find";
import { resourceOf, sourceOf } from "#berth/ui/cli/repository/source";

// Onboarding these would reach for their hosts, so they are read here, without a server.
const page = "https://github.com/acme/app";

test.each([
  ["acme/App.git", "repo:acme/app", undefined],
  ["repo:acme/app", "repo:acme/app", undefined],
  [`${page}/`, "repo:acme/app", page],
  [`${page}.git`, "repo:acme/app", `${page}.git`],
  [`${page}/blob/main/README.md?plain=1#L1`, "repo:acme/app", page],
  [`${page}?tab=readme-ov-file`, "repo:acme/app", page],
  ["www.github.com/acme/app/pull/7", "repo:acme/app", page],
  ["git@github.com:acme/app.git", "repo:acme/app", "git@github.com:acme/app.git"],
  [
    "ssh://forge.test:2222/group/acme/app/",
    "repo:acme/app",
    "ssh://forge.test:2222/group/acme/app/",
  ],
  ["forge.test:app.git", "repo:forge.test/app", "forge.test:app.git"],
  ["file:///no/such/my%20app.git", "repo:local/my-app", "/no/such/my app.git"],
])("%s is %s, cloned from %s", (text, resource, url) => {
  const source = sourceOf(text);
  expect([resourceOf(source), source.url]).toEqual([resource, url]);
});

test("a URL finds the repository that came from it, in any spelling, and no other", async () => {
  const residents = [{ resource: "repo:acme/app", url: `${page}.git` }];
  const find = (text) => findRepository({ residents: async () => ({ residents }) }, text);
  for (const text of [
    `${page}/issues`,
    "git@github.com:Acme/App.git",
    "ssh://git@github.com/acme/app",
  ]) {
    expect(await find(text)).toBe("repo:acme/app");
  }
  await expect(find("git@forge.test:acme/app.git")).rejects.toMatchObject({
    code: "not-onboarded",
  });
});
