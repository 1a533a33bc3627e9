import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { afterAll, expect, test, vi } from "vitest";
import { folderCheckout } from "../support/host-sandbox.ts";
import { makeMirror } from "../support/mirror.ts";
import { makeRepository, removeScratch, scratch } from "../support/repository.ts";
import { makeLfsRepository, pin } from "../support/submodules.ts";

const secret = Buffer.from("berth:s3cret").toString("base64");
const served = scratch("forge");

/** Git's dumb protocol and the LFS batch API. Only `/public` answers a stranger. */
const forge = createServer(async (request, response) => {
  const path = new URL(request.url, origin).pathname.replace(".git/", "/");
  const { authorization } = request.headers;
  if (!path.startsWith("/public/") && authorization !== `Basic ${secret}`) {
    return response.writeHead(401, { "www-authenticate": 'Basic realm="forge"' }).end();
  }
  if (path.endsWith("/objects/batch")) {
    const objects = (await json(request)).objects.map(({ oid, size }) => {
      const file = `${path.split("/")[1]}/lfs/objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}`;
      const download = { href: `${origin}/${file}?signature=s3cret`, header: { authorization } };
      return { oid, size, authenticated: true, actions: { download } };
    });
    response.setHeader("content-type", "application/vnd.git-lfs+json");
    return response.end(JSON.stringify({ objects }));
  }
  const file = join(served, path);
  return existsSync(file) ? response.end(readFileSync(file)) : response.writeHead(404).end();
}).listen(0, "127.0.0.1");
await once(forge, "listening");
const origin = `http://127.0.0.1:${forge.address().port}`;

afterAll(() => {
  forge.close();
  vi.unstubAllEnvs();
  removeScratch();
});

test("credentials reach the repository and what an admin listed, and no disk", async () => {
  const repos = {
    app: makeLfsRepository({ "a.bin": "app data\n" }),
    public: makeRepository({ "p.txt": "public\n" }),
    private: makeLfsRepository({ "s.bin": "private data\n" }),
  };
  const { app } = repos;
  const usual = pin(app, { p: ["p", "../public", repos.public.sha] });
  const nosy = pin(app, { s: ["s", "../private", repos.private.sha] });
  app.write({ ".lfsconfig": `[lfs]\nurl = ${origin}/private.git/info/lfs\n` });
  app.write({ "s.bin": "private data\n" });
  const nosyLfs = pin(app, {});
  const elsewhere = app.commit({ ".lfsconfig": `[lfs]\nurl = file://${repos.private.path}\n` });
  for (const [name, repo] of Object.entries(repos)) {
    repo.git("update-server-info");
    symlinkSync(join(repo.path, ".git"), join(served, name));
  }

  // The server's user has the same credential, in each place where git looks for one.
  const home = scratch("home");
  writeFileSync(join(home, ".netrc"), "machine 127.0.0.1 login berth password s3cret\n");
  writeFileSync(join(home, ".git-credentials"), origin.replace("//", "//berth:s3cret@"));
  writeFileSync(join(home, ".gitconfig"), "[credential]\nhelper = store\n");
  vi.stubEnv("HOME", home);
  vi.stubEnv("no_proxy", "127.0.0.1");
  const header = {
    GIT_CONFIG_KEY_0: "http.extraHeader",
    GIT_CONFIG_VALUE_0: `Authorization: Basic ${secret}`,
  };
  const mirror = makeMirror({ access: async () => ({ GIT_CONFIG_COUNT: "1", ...header }) });
  const url = `${origin}/app`;
  await mirror.sync(url);
  const cloned = async (sha: string, allowSources = []) => {
    const { checkout, sh } = folderCheckout(mirror, { url, allowSources });
    await checkout.clone({ ref: "main", sha });
    return sh;
  };

  expect(await (await cloned(usual))("cat a.bin p/p.txt")).toBe("app data\npublic");
  await expect(cloned(nosyLfs)).rejects.toMatchObject({ code: "lfs-failed" });
  await expect(cloned(elsewhere)).rejects.toMatchObject({ code: "source-refused" });
  const sh = await cloned(nosy, [`${origin}/private`]);
  expect(await sh(`cat s/s.bin; ! grep -r -e s3cret -e ${secret} .`)).toBe("private data");
  await expect(cloned(nosy)).rejects.toThrow("without credentials");
  expect(await (await cloned(nosyLfs, [`${origin}/*`]))("cat s.bin")).toBe("private data");
  expect(() => execFileSync("grep", ["-r", "-e", "s3cret", "-e", secret, mirror.folder])).toThrow();
});
