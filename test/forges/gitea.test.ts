import { execFileSync, spawnSync } from "node:child_process";
import { createHmac } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { until } from "../support/berth.ts";
import { startGitea } from "../support/gitea.ts";
import { scratch } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";
import { forgeContract, lsRemote, open } from "./contract.ts";
import { appId, appKey, startGitHub } from "./fake-github.ts";

const [gitea, github] = await Promise.all([startGitea(), startGitHub()]);
afterAll(() => Promise.all([gitea.stop(), github.stop()]));

const shop = await gitea.repository("shop");
const withToken = { giteaUrl: gitea.url, giteaToken: await gitea.token("read:repository") };

/** Its folder has a name that both the shell and ssh would misread. */
function newSshKey() {
  const path = join(scratch("it's 100%d"), "id");
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", path]);
  return { path, publicKey: readFileSync(`${path}.pub`, "utf8") };
}
const sshKey = newSshKey();
await shop.api("POST", "/keys", { title: "Berth", key: sshKey.publicKey, read_only: true });

const webhookSecret = "the secret of the webhooks";
const berth = await useBerth({
  env: {
    BERTH_SPARES: "0",
    BERTH_LOG_LEVEL: "debug",
    BERTH_GITHUB_URL: github.url,
    BERTH_GITHUB_APP_ID: appId,
    BERTH_GITHUB_APP_KEY: appKey.replaceAll("\n", "\\n"),
    BERTH_GITEA_URL: gitea.url,
    BERTH_GITEA_TOKEN: withToken.giteaToken,
    BERTH_SSH_KEY_FILE: sshKey.path,
    BERTH_WEBHOOK_SECRET: webhookSecret,
  },
});

const openPull = async (head) =>
  (await shop.api("POST", "/pulls", { head, base: "main", title: "Change" })).number;
const close = (number) => shop.api("PATCH", `/pulls/${number}`, { state: "closed" });

async function merge(number, options = {}) {
  // Gitea refuses until it has checked for conflicts, in the background.
  await until(async () => (await shop.api("GET", `/pulls/${number}`)).mergeable);
  await shop.api("POST", `/pulls/${number}/merge`, { Do: "squash", ...options });
}

describe("Gitea", () => {
  forgeContract({
    url: shop.url,
    settings: withToken,
    wrongSettings: { ...withToken, giteaToken: "0".repeat(40) },
    branch: (name) => shop.commit("change", name),
    openPull,
    close,
    async openPullFromFork(branch) {
      await gitea.api("POST", "/orgs", { username: "others" });
      await shop.api("POST", "/forks", { organization: "others" });
      await openPull(`others:${branch}`);
    },
    mergeAndDeleteBranch: (number) => merge(number, { delete_branch_after_merge: true }),
  });
});

test("SSH learns a host's key once, and refuses another one or an unlisted host", async () => {
  const data = scratch("data 100%d");
  const knownHosts = join(data, "known_hosts");
  const read = async (settings) =>
    lsRemote(await open({ data, sshKeyFile: sshKey.path, ...settings }), shop.sshUrl);
  const stranger = newSshKey();

  writeFileSync(knownHosts, "");
  await expect(read({ sshKnownHostsFile: knownHosts })).rejects.toThrow("Host key verification");
  expect(await read({})).toContain("refs/heads/main");
  await expect(read({ sshKnownHostsFile: knownHosts, sshKeyFile: stranger.path })).rejects.toThrow(
    "Permission denied",
  );
  writeFileSync(knownHosts, `[127.0.0.1]:${gitea.sshPort} ${stranger.publicKey}`);
  await expect(read({})).rejects.toThrow("Host key verification");
});

describe("a server with private repositories", () => {
  const store = github.repository("store");
  const commandLines = new Set<string>();
  const resources = ["repo:acme/shop", "repo:ssh/shop"];

  function noteCommandLines() {
    for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
      try {
        commandLines.add(readFileSync(`/proc/${pid}/cmdline`, "utf8"));
      } catch {}
    }
  }

  const sign = (body, secret = webhookSecret) =>
    `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`;

  async function deliver(event, body, signature = sign(body)) {
    const headers = { "x-github-event": event, "x-hub-signature-256": signature };
    const response = await fetch(`${berth.url}/webhook`, { method: "POST", headers, body });
    return { status: response.status, ...(await response.json()) };
  }

  test("onboards them by App, token and SSH, and none outside the installation", async () => {
    github.repository("outside", { isInstalled: false });
    expect(await berth.call("/onboard", { resource: "repo:acme/outside" })).toMatchObject({
      status: 403,
      body: { code: "not-in-installation", error: expect.stringContaining("/installations/new") },
    });
    expect((await berth.call("/status?resource=repo:acme/outside")).status).toBe(404);

    github.intercept = noteCommandLines;
    const sampling = setInterval(noteCommandLines, 100);
    await Promise.all([
      berth.onboard(store.url, { resource: "repo:acme/store" }),
      berth.onboard(shop.url.replace("shop.git", "Shop/"), { resource: resources[0] }),
      berth.onboard(shop.sshUrl, { resource: resources[1] }),
    ]).finally(() => clearInterval(sampling));
  });

  test("refreshes at Gitea's deliveries, as JSON and as a form, and reclaims a merged branch", async () => {
    const hook = (content_type, events) =>
      shop.api("POST", "/hooks", {
        type: "gitea",
        active: true,
        events,
        config: { url: `${berth.url}/webhook`, content_type, secret: webhookSecret },
      });
    const delivered = (kind) =>
      until(() =>
        berth.log().includes(`"kind":"${kind}","refreshing":${JSON.stringify(resources)}`),
      );

    await hook("json", ["push"]);
    const sha = await shop.commit("pushed");
    for (const resource of resources) {
      await until(async () => (await berth.client.status({ resource })).snapshot?.sha === sha);
    }

    await hook("form", ["delete", "pull_request"]);
    await shop.api("POST", "/branches", { new_branch_name: "old" });
    await shop.api("DELETE", "/branches/old");
    await delivered("delete");

    await shop.commit("feature", "feature");
    const { resource, threadKey, attach } = berth.thread(resources[0]);
    await attach({ refHint: "feature" });
    await merge(await openPull("feature"));
    await delivered("pull_request");
    await berth.settled(resource);
    expect((await berth.call("/debug", { op: "reclaim-now", resource })).body).toMatchObject({
      threads: [{ threadKey, action: "evicted", reason: "merged" }],
    });
  });

  test("takes GitHub's deliveries only with their signature", async () => {
    const repository = { ssh_url: "git@127.0.0.1:Acme/Store.git" };
    const payload = (fields = {}) => JSON.stringify({ repository, note: "a+b ü", ...fields });
    const form = new URLSearchParams({ payload: payload() }).toString();
    const refreshed = { status: 202, refreshing: ["repo:acme/store"] };
    const ignored = { status: 202, refreshing: [] };

    expect(await deliver("push", payload({ commits: "x".repeat(5e6) }))).toMatchObject(refreshed);
    expect(await deliver("delete", form)).toMatchObject(refreshed);
    expect(await deliver("pull_request", payload({ action: "closed" }))).toMatchObject(refreshed);
    expect(await deliver("pull_request", payload({ action: "opened" }))).toMatchObject(ignored);
    expect(await deliver("ping", '{"zen":"Hello"}')).toMatchObject(ignored);
    const unknown = { repository: { clone_url: "https://other.example/acme/store.git" } };
    expect(await deliver("push", payload(unknown))).toMatchObject(ignored);
    expect(await deliver("push", "{")).toMatchObject({ status: 400, code: "bad-json" });
    for (const signature of ["", "sha256=00", sign(payload(), "other"), sign(`${payload()} `)]) {
      expect(await deliver("push", payload(), signature)).toMatchObject({ status: 401 });
    }
  });

  test("keeps every credential out of its data, log, answers, sandboxes and command lines", async () => {
    const resource = "repo:acme/store";
    const thread = await berth.attached(resource);
    const seenByGuest = await thread.sh("env; cat .git/config");
    await berth.settled(resource);
    github.intercept = (c) =>
      c.req.header("authorization") &&
      c.text(`No: ${atob(c.req.header("authorization").slice(6))}`, 403);
    await berth.client.refresh({ resource });
    const status = await berth.settled(resource);
    expect(status).toMatchObject({ state: "degraded", reason: expect.stringContaining("No: ") });

    const tokens = [...github.secrets, withToken.giteaToken];
    const secrets = [
      ...tokens,
      ...tokens.flatMap((token) => [btoa(`x-access-token:${token}`), btoa(`oauth2:${token}`)]),
      ...[appKey, readFileSync(sshKey.path, "utf8")].map((key) => key.split("\n")[4]),
      webhookSecret,
    ];
    const texts = [...commandLines, berth.log(), seenByGuest, JSON.stringify(status)];
    expect(texts.filter((text) => secrets.some((secret) => text.includes(secret)))).toEqual([]);
    const filesWith = (patterns) =>
      spawnSync("grep", ["-rlF", "--devices=skip", "-f", "-", berth.data], {
        input: patterns.join("\n"),
        encoding: "utf8",
      }).stdout;
    expect(filesWith(secrets)).toBe("");

    // The search does see the clone at work, and the files that the failure was written to.
    expect(
      [...commandLines].some((line) => line.includes(`remote-http\0`) && line.includes(store.url)),
    ).toBe(true);
    expect(filesWith(["No: x-access-token:"])).not.toBe("");
  });
});
