import { execFileSync } from "node:child_process";
import { createPrivateKey } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { settings } from "#berth/http/contract/settings";
import { deliveryReader } from "#berth/http/server/deliveries";
import { appKeyFrom } from "#berth/workers/forge/github/app-key";
import { apiUrlOf } from "#berth/workers/forge/github/github";
import { identityOf, remoteOf, slugOn } from "#berth/workers/forge/remote";
import { hideSecrets, redact } from "#berth/workers/secrets";
import { removeScratch, scratch } from "../support/repository.ts";
import { open } from "./contract.ts";
import { appKey } from "./fake-github.ts";

afterAll(removeScratch);

function fileOf(content: string, mode = 0o600) {
  const path = join(scratch(), "key");
  writeFileSync(path, content, { mode });
  return path;
}

test("every spelling of a URL is one repository", () => {
  const spellings = [
    "https://github.com/acme/shop",
    "http://WWW.GitHub.com:80/Acme/Shop.git/",
    "git@github.com:acme/shop.git",
    "github.com:/acme/shop",
    "ssh://git@ssh.github.com:443/acme/shop.git",
  ];
  expect([...new Set(spellings.map(identityOf))]).toEqual(["github.com/acme/shop"]);
  expect(["/srv/a:b/shop", "file:///srv/shop", ""].filter(identityOf)).toEqual([]);
});

test("a URL belongs to a forge only on its host, port and folder", () => {
  const slug = (url) => slugOn("https://example.com/gitea/", remoteOf(url));
  const own = ["https://example.com/gitea/a/b.git", "ssh://git@example.com:2222/a/b"];
  for (const url of own) expect(slug(url)).toEqual({ owner: "a", name: "b" });
  const foreign = [
    "https://example.com/a/b",
    "https://example.com/gitea/../other/a/b",
    "https://example.com:8443/gitea/a/b",
    "https://example.com.other.example/gitea/a/b",
    "https://example.com@other.example/gitea/a/b",
  ];
  expect(foreign.filter(slug)).toEqual([]);
  expect(
    ["https://github.com/", "https://acme.ghe.com", "https://example.com"].map(apiUrlOf),
  ).toEqual(["https://api.github.com", "https://api.acme.ghe.com", "https://example.com/api/v3"]);
});

test("gitTokens are read as people list them, and a mistake quotes none", () => {
  const parse = (gitTokens) => settings.safeParse({ data: "/data", gitTokens });
  expect(
    parse("GitLab.com=glpat-a==,\r\n\n http://git.example:3000/=me:b:c\n").data.gitTokens,
  ).toEqual([
    { origin: "https://gitlab.com", username: "oauth2", password: "glpat-a==" },
    { origin: "http://git.example:3000", username: "me", password: "b:c" },
  ]);
  const { message } = parse("gitlab.com=one glpat-alone").error;
  expect(message).toContain("entry 2");
  expect(message).not.toContain("glpat");
});

test("an App's key is read however it was saved, or refused with the cause", async () => {
  const clean = createPrivateKey(appKey).export({ type: "pkcs8", format: "pem" });
  const breaks = ["\r\n", "\r", "\\n", "\\r\\n", " ", "", "\n\n  "];
  const saved = breaks.map((text) => appKey.replaceAll("\n", text));
  for (const text of [...saved, `\uFEFF${appKey}`, JSON.stringify(appKey), clean]) {
    expect(appKeyFrom(text, "The key")).toBe(clean);
  }
  expect(() => appKeyFrom(appKey.replace(/\n.*/, ""), "The key")).toThrow("not a whole RSA");
  await expect(open({ githubAppKey: appKey })).rejects.toThrow("githubAppId");
  await expect(open({ githubAppId: "1", githubAppKeyFile: "/no/app.pem" })).rejects.toThrow(
    "ENOENT",
  );
  await expect(open({ giteaToken: "a-token" })).rejects.toThrow("giteaUrl");
});

test("an SSH key that ssh cannot read is refused with the cause", async () => {
  const path = join(scratch(), "id");
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", path]);
  const key = readFileSync(path, "utf8");
  execFileSync("ssh-keygen", ["-q", "-p", "-a", "1", "-N", "a passphrase", "-f", path]);
  await open({ sshKeyFile: fileOf(key) });
  for (const [sshKeyFile, cause] of [
    [path, "has a passphrase"],
    [`${path}.pub`, "is a public key"],
    [fileOf(key, 0o644), "mode 600"],
    [fileOf(`\uFEFF${key}`), "byte order mark"],
    [fileOf(key.replaceAll("\n", "\r")), "line endings"],
    [fileOf(key.replaceAll("\n", "\\n")), "in place of its line breaks"],
  ]) {
    await expect(open({ sshKeyFile })).rejects.toThrow(cause);
  }
});

test("redaction covers a secret in JSON and in a URL, and leaves the rest", () => {
  hideSecrets('a"secret/one', 'a"secret/one-longer', "short");
  const line = JSON.stringify([
    'a"secret/one-longer',
    "?q=a%22secret%2Fone",
    "redis://:pw@host",
    "short",
  ]);
  expect(JSON.parse(redact(line))).toEqual([
    "[redacted]",
    "?q=[redacted]",
    "redis://:[redacted]@host",
    "short",
  ]);
});

test("a delivery needs a secret, and all bodies together are bounded", async () => {
  const headers = { "x-hub-signature-256": `sha256=${"0".repeat(64)}` };
  const megabyte = new Uint8Array(2 ** 20);
  const senders = [];
  const request = (megabytes) => {
    const start = (sender) => {
      senders.push(sender);
      for (let sent = 0; sent < megabytes; sent++) sender.enqueue(megabyte);
    };
    const body = new ReadableStream({ start });
    return new Request("http://berth/webhook", { method: "POST", headers, body, duplex: "half" });
  };
  await expect(deliveryReader()(request(0))).rejects.toMatchObject({ code: "forbidden" });

  const read = deliveryReader("secret");
  const codeOf = (megabytes) => read(request(megabytes)).catch(({ code }) => code);
  expect(await codeOf(26)).toBe("too-large");
  const held = [24, 24, 24].map(codeOf);
  await new Promise(setImmediate);
  expect(await codeOf(4)).toBe("overloaded");
  for (const sender of senders) sender.close();
  expect(await Promise.all(held)).toEqual(Array(3).fill("unauthorized"));
  expect(await codeOf(26)).toBe("too-large");
});
