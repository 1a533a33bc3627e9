import { expect, test } from "vitest";
import { makeRepository, manifest } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

// These install real packages, from the registry that this host's npm uses.
const berth = await useBerth({ env: { BERTH_SPARES: "0" } });

const version = `node -p "require('ms/package.json').version"`;
const project = (ms: string, fields = {}) =>
  manifest({
    dependencies: { ms },
    scripts: { build: `${version} > built.txt`, test: version },
    ...fields,
  });
const ignored = { ".gitignore": "built.txt\n.pnp.*\n.yarn/\n" };

test.for([
  ["npm", undefined, "package-lock.json", "npm install"],
  ["pnpm", "pnpm@10.18.0", "pnpm-lock.yaml", "pnpm install"],
  ["yarn", "yarn@1.22.22", "yarn.lock", "yarn install"],
  ["yarn", "yarn@4.9.2", "yarn.lock", "yarn install"],
  ["bun", "bun@1.2.20", "bun.lock", "bun install"],
])(
  "%s (%s) installs from packageManager alone, and from its lockfile alone",
  async ([name, packageManager, lockfile, lock]) => {
    const declared = makeRepository({
      ...ignored,
      "package.json": project("2.1.2", { packageManager }),
    });
    const first = await berth.attached(await berth.onboard(declared.path));
    expect(await first.sh("cat built.txt")).toBe("2.1.2");
    await first.sh(lock);
    const { content } = await first.read(lockfile);
    expect(content).not.toMatch(/127\.0\.0\.1|localhost/);

    const scripts = { test: version, postinstall: "cp source.txt built.txt" };
    const locked = makeRepository({
      ...ignored,
      "package.json": project("2.1.2", { scripts }),
      "source.txt": "from the commit",
      [lockfile]: content,
    });
    const resource = await berth.onboard(locked.path);
    const { commands } = await berth.client.status({ resource });
    expect(commands.test).toBe(`${name} run test`);
    const output = await (await berth.attached(resource)).sh(`${commands.test}; cat built.txt`);
    expect(output).toMatch(/^2\.1\.2$[\s\S]*^from the commit$/m);
    for (const each of [first.resource, resource]) await berth.client.offboard({ resource: each });
  },
);

test("a ref with other dependencies gets them, and the others keep theirs", async () => {
  const repo = makeRepository({ ...ignored, "package.json": project("2.1.2") });
  repo.commitOn("same", { "note.txt": "" });
  repo.commitOn("upgrade", { "package.json": project("2.1.3") });
  repo.commitOn("broken", { "package.json": project("2.1.2", { scripts: { prepare: "exit 9" } }) });
  const resource = await berth.onboard(repo.path);
  const [same, upgrade, broken] = [1, 2, 3].map(() => berth.thread(resource));

  expect(await upgrade.attach({ refHint: "upgrade" })).toMatchObject({
    reconciled: true,
    deps: "reconcile",
  });
  expect(await same.attach({ refHint: "same" })).toMatchObject({
    reconciled: false,
    deps: "snapshot",
  });
  expect(await upgrade.sh(version)).toBe("2.1.3");
  expect(await same.sh(version)).toBe("2.1.2");

  const sha = repo.commitOn("same", { "package.json": project("2.1.1") });
  expect(await same.attach({ sha })).toMatchObject({ reconciled: true, recreated: false });
  expect(await same.sh(version)).toBe("2.1.1");

  await expect(broken.attach({ refHint: "broken" })).rejects.toMatchObject({
    code: "install-failed",
    message: expect.stringContaining("with --install"),
  });
  expect((await berth.client.residents({})).residents).toContainEqual(
    expect.objectContaining({ resource, threads: 2 }),
  );
});

test("a branch gets its own members, programs and generated files", async () => {
  const member = (name: string) => ({
    [`apps/${name}/package.json`]: manifest({ name, bin: "cli.js" }),
    [`apps/${name}/cli.js`]: `#!/bin/sh\necho ${name}`,
  });
  const repo = makeRepository({
    "package.json": manifest({
      workspaces: ["apps/*"],
      scripts: {
        postinstall: "mkdir -p node_modules/.generated; cp schemas/* node_modules/.generated",
      },
    }),
    "schemas/old": "",
    ...member("one"),
  });
  const removed = { "apps/one/package.json": null, "apps/one/cli.js": null, "schemas/old": null };
  repo.commitOn("moved", { ...removed, ...member("two"), "schemas/new": "" });
  const thread = berth.thread(await berth.onboard(repo.path));
  expect(await thread.attach({ refHint: "moved" })).toMatchObject({ reconciled: true });
  expect(await thread.sh("cd node_modules; ls; ls .bin; ls .generated; .bin/two")).toBe(
    "two\ntwo\nnew\ntwo",
  );
  expect(await thread.detach()).not.toHaveProperty("salvaged");
});

test("a manifest with a byte order mark and no dependencies needs no install", async () => {
  const text = `\uFEFF${manifest({ scripts: { test: "true" } }).replaceAll("\n", "\r\n")}`;
  const resource = await berth.onboard(makeRepository({ "package.json": text }).path);
  expect((await berth.client.status({ resource })).commands).toEqual({ test: "npm run test" });
});
