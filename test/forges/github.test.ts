import { existsSync } from "node:fs";
import { join } from "node:path";
import { Hono } from "hono";
import { afterAll, afterEach, describe, expect, test, vi } from "vitest";
import { git } from "#berth/storage/git";
import { redact } from "#berth/workers/secrets";
import { removeScratch, scratch } from "../support/repository.ts";
import { forgeContract, lsRemote, open } from "./contract.ts";
import { appId, appKey, listen, startGitHub, userToken } from "./fake-github.ts";

const github = await startGitHub();
const withApp = { githubUrl: github.url, githubAppId: appId, githubAppKey: appKey };
const withToken = { githubUrl: github.url, githubToken: userToken };
const shop = github.repository("shop");
const outside = github.repository("outside", { isInstalled: false });
const installation = structuredClone(github.installation);

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
  github.intercept = () => undefined;
  github.installation = structuredClone(installation);
  github.grants.clear();
});
afterAll(() => {
  github.stop();
  removeScratch();
});

function pass(minutes: number) {
  vi.setSystemTime(Date.now() + minutes * 60_000);
}

describe.each([
  ["app", withApp, { ...withApp, githubAppId: "1" }],
  ["token", withToken, { ...withToken, githubToken: "github_pat_revoked" }],
])("GitHub, with its %s", (name, settings, wrongSettings) => {
  const { id, url, pulls, commitOn, git } = github.repository(`contract-${name}`);
  const openPull = (ref, repo = { id }) =>
    pulls.push({
      number: pulls.length + 1,
      state: "open",
      merged_at: null,
      html_url: `${github.url}/acme/contract-${name}/pull/${pulls.length + 1}`,
      head: { ref, label: `acme:${ref}`, sha: git("rev-parse", ref), repo },
      base: { repo: { id } },
    });
  const end = (number, merged_at) =>
    Object.assign(pulls[number - 1], { state: "closed", merged_at });
  forgeContract({
    url,
    settings,
    wrongSettings,
    branch: (branch) => commitOn(branch, { change: "1" }),
    openPull,
    openPullFromFork: (branch) => openPull(branch, { id: 999 }),
    close: (number) => end(number, null),
    mergeAndDeleteBranch: (number) => end(number, new Date().toISOString()),
  });
});

test("an App's token is for one repository and one reading; it is shared, then renewed", async () => {
  const forges = await open(withApp);
  await Promise.all([1, 2, 3].map(() => forges.gitEnvironment(shop.url)));
  await forges.pullRequests(shop.url, "main");
  expect(
    [...github.grants.values()].map((grant) => [grant.repositories, grant.permissions]),
  ).toEqual([
    [["shop"], { contents: "read" }],
    [["shop"], { pull_requests: "read" }],
  ]);
  expect(redact([...github.grants.keys()].join(" "))).toBe("[redacted] [redacted]");

  pass(29);
  await forges.gitEnvironment(shop.url);
  expect(github.grants.size).toBe(2);
  pass(2);
  await forges.gitEnvironment(shop.url);
  expect(github.grants.size).toBe(3);

  await forges.pullRequests(shop.url, "main");
  github.grants.clear();
  expect(await forges.pullRequests(shop.url, "main")).toEqual([]);
  expect(await lsRemote(forges, shop.url)).toContain("main");
});

test("only a push gets a token that writes, and an App that may not write says so", async () => {
  const forges = await open(withApp);
  const { FORGE_PASSWORD } = await forges.gitEnvironment(shop.url, "write");
  expect(github.grants.get(FORGE_PASSWORD)).toMatchObject({
    repositories: ["shop"],
    permissions: { contents: "write" },
  });
  github.installation.permissions = { contents: "read", metadata: "read" };
  const reader = await open(withApp);
  expect((await reader.gitEnvironment(shop.url, "write")).FORGE_REFUSAL).toContain(
    "may not write the contents",
  );
  expect(await lsRemote(reader, shop.url)).toContain("main");
});

test("outside the installation, a private repository says how to get in", async () => {
  const forges = await open(withApp);
  const refusal = (text) => ({
    code: "not-in-installation",
    message: expect.stringContaining(text),
  });
  const link = `${github.url}/github-apps/berth/installations/new`;
  await expect(forges.checkAccess(outside.url)).rejects.toMatchObject(refusal(link));
  await expect(lsRemote(forges, outside.url)).rejects.toThrow(link);

  const shared = github.repository("public", { isInstalled: false, isPrivate: false });
  await forges.checkAccess(shared.url);
  expect(await lsRemote(forges, shared.url)).toContain("main");
  expect(await lsRemote(await open({ ...withApp, ...withToken }), outside.url)).toContain("main");

  await forges.checkAccess(shop.url);
  github.installation.permissions = { metadata: "read" };
  await expect(forges.checkAccess(shop.url)).rejects.toMatchObject(refusal("read the contents"));
  github.installation.suspended_at = new Date().toISOString();
  await expect(forges.checkAccess(shop.url)).rejects.toMatchObject(refusal("Unsuspend it"));
});

test.each([
  [
    403,
    () => ({
      "x-ratelimit-remaining": "0",
      "x-ratelimit-reset": `${Math.round(Date.now() / 1000) + 600}`,
    }),
    10,
  ],
  [429, () => ({ "retry-after": "300" }), 5],
  [403, () => ({}), 1],
])("a rate limit (%#) is waited out without a request", async (status, headers, minutes) => {
  const forges = await open(withToken);
  const ask = () => forges.pullRequests(shop.url, "main");
  github.intercept = (c) =>
    c.json({ message: "You have exceeded a rate limit" }, status, headers());
  await expect(ask()).rejects.toMatchObject({ code: "forge-rate-limited" });
  github.intercept = () => undefined;
  const { requests } = github;
  pass(minutes - 0.2);
  await expect(ask()).rejects.toMatchObject({ code: "forge-rate-limited" });
  expect(github.requests).toBe(requests);
  pass(0.4);
  expect(await ask()).toEqual([]);
});

test("an outage, or a page in place of the API, is the forge's fault and shows no token", async () => {
  const forges = await open({ ...withApp, ...withToken });
  github.intercept = (c) => c.text(`Bad gateway for ${c.req.header("authorization")}`, 502);
  await expect(forges.gitEnvironment(shop.url)).rejects.toMatchObject({
    code: "fetch-failed",
    message: expect.stringContaining("Bad gateway for Bearer [redacted]"),
  });
  github.intercept = (c) => c.html("<h1>Sign in</h1>");
  await expect(forges.checkAccess(shop.url)).rejects.toMatchObject({ code: "forge-failed" });
});

test("a credential does not follow a redirect to another server", async ({ onTestFinished }) => {
  const shown = [];
  const other = await listen(
    new Hono().all("*", (c) => {
      shown.push(c.req.header("authorization"));
      return c.text("", 401, { "www-authenticate": 'Basic realm="other"' });
    }),
  );
  onTestFinished(other.stop);
  const forges = await open(withToken);
  const away = (c) => c.redirect(c.req.url.replace(github.url, other.url));
  // At once, and only when git has logged in.
  for (const intercept of [away, (c) => (c.req.header("authorization") ? away(c) : undefined)]) {
    github.intercept = intercept;
    await expect(lsRemote(forges, shop.url)).rejects.toMatchObject({ code: "git-failed" });
    await expect(forges.checkAccess(shop.url)).rejects.toMatchObject({ code: "forge-refused" });
  }
  expect(shown.length).toBeGreaterThanOrEqual(4);
  expect(shown.filter(Boolean)).toEqual([]);
  expect(await forges.gitEnvironment(`${other.url}/acme/shop.git`)).not.toHaveProperty(
    "FORGE_PASSWORD",
  );
});

test("any host takes a token, which the host's own helper never stores", async () => {
  const store = join(scratch(), "credentials");
  vi.stubEnv("GIT_CONFIG_COUNT", "1");
  vi.stubEnv("GIT_CONFIG_KEY_0", "credential.helper");
  vi.stubEnv("GIT_CONFIG_VALUE_0", `store --file=${store}`);
  const forges = await open({
    gitTokens: [{ origin: github.url, username: "me", password: userToken }],
  });
  expect(await lsRemote(forges, shop.url)).toContain("main");
  expect(await forges.pullRequests(shop.url, "main")).toEqual([]);
  expect(existsSync(store)).toBe(false);

  const env = await forges.gitEnvironment(shop.url);
  const input = "url=https://me:own-password@elsewhere.example\n\n";
  await git(scratch(), ["credential", "approve"], { env, input });
  expect(existsSync(store)).toBe(true);
});
