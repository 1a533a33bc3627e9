import * as fs from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { output, useSandboxes } from "../sandbox/harness.ts";
import { busyboxSystem, dockerFiles, type Entries, gzip, link, ociFiles, tar } from "./image.ts";

const host = useSandboxes();
const system = busyboxSystem();

function save(content: Buffer, path = host.newPath()) {
  fs.writeFileSync(path, content);
  return path;
}

const images = () =>
  fs.readdirSync(join(host.folder, "images")).filter((name) => name.length === 64);

function ageImages() {
  for (const name of images()) fs.utimesSync(join(host.folder, "images", name), 0, 0);
}

it("boots a bare image, keeps it when its file is replaced, and removes it when unused", async () => {
  const outside = fs.mkdtempSync(join(host.top, "outside-"));
  const layers: Entries[] = [
    { ...system, "srv/gone": "", "srv/opaque/old": "", "srv/kept": "1", "etc/ssl": link(outside) },
    {
      "srv/.wh.gone": "",
      "srv/opaque/new": "",
      "srv/opaque/.wh..wh..opq": "",
      "srv/same": { type: "link", linkname: "srv/kept" },
      "opt/app/hello": "#!/bin/sh\necho $GREETING\n",
      "etc/ssl/through-link": "",
    },
  ];
  const config = { config: { Env: ["PATH=/opt/app:/bin", "GREETING=a=b c", "HOME=/root"] } };
  const file = save(await tar(await ociFiles(layers, config)));
  const first = await host.sandboxes.toolchain(file);
  expect(first.programs).toEqual(["node", "npm"]);

  const asDocker = save(gzip(await tar(await dockerFiles(layers, config))));
  expect((await host.sandboxes.toolchain(asDocker)).fingerprint).toBe(first.fingerprint);
  expect(images()).toHaveLength(1);
  save(await tar(await ociFiles([system])), file);
  expect((await host.sandboxes.toolchain(file)).fingerprint).not.toBe(first.fingerprint);

  const spec = { layer: host.newPath(), rootFileSystem: first.rootFileSystem };
  const sandbox = await host.sandboxes.wake(spec);
  const see = async (command: string) => (await output(sandbox, command)).split("\n");
  expect(await see("hello; echo $HOME; id -un; cat /srv/same")).toEqual([
    "a=b c",
    "/home/berth",
    "berth",
    "1",
  ]);
  expect(await see("cd /srv; fd --type file | sort; rg -l 1 . | sort")).toEqual([
    ...["kept", "opaque/new", "same"],
    ...["./kept", "./same"],
  ]);
  expect(await output(sandbox, "tar --version")).toContain("GNU tar");
  expect(await output(sandbox, "git init -q; git submodule status 2>&1")).toBe("");
  const fork = "child_process.execFileSync(process.execPath, ['-p', '6 * 7']) + ''";
  expect(await output(sandbox, `node -p "${fork}"`)).toBe("42");
  expect(fs.readdirSync(outside)).toEqual([]);

  await host.sandboxes.stop(spec.layer);
  ageImages();
  await host.sandboxes.audit();
  expect(images()).toEqual([first.rootFileSystem.slice(-64)]);
  await host.sandboxes.remove(spec.layer);
  expect(await host.sandboxes.audit()).toContainEqual(expect.stringContaining("unused image"));
  expect(images()).toEqual([]);
  expect(fs.readdirSync(join(host.folder, "roots"))).toHaveLength(1);
});

it("uses a folder in place, writes nothing to it, and notices a change", async () => {
  const folder = fs.mkdtempSync(join(host.top, "root-"));
  for (const [name, entry] of Object.entries(system)) {
    fs.mkdirSync(join(folder, name, ".."), { recursive: true });
    if (entry.linkname) fs.symlinkSync(entry.linkname, join(folder, name));
    else fs.writeFileSync(join(folder, name), entry, { mode: 0o755 });
  }
  const { fingerprint } = await host.sandboxes.toolchain(folder);
  const sandbox = await host.sandboxes.wake({ layer: host.newPath(), rootFileSystem: folder });
  expect(await output(sandbox, "touch /bin/new 2>&1 || ls /usr")).toMatch(/\nbin$/);
  expect((await host.sandboxes.toolchain(folder)).fingerprint).toBe(fingerprint);
  fs.writeFileSync(join(folder, "bin/cargo"), "", { mode: 0o755 });
  const changed = await host.sandboxes.toolchain(folder);
  expect(changed.fingerprint).not.toBe(fingerprint);
  expect(changed.programs).toContain("cargo");
});

const small = [{ "a.txt": "a" }];
const archive = async (files: Entries | Promise<Entries>) => save(await tar(await files));

async function withLayer(files: Promise<Entries>, name: RegExp, content: Buffer) {
  const all = await files;
  return archive({
    ...all,
    [Object.keys(all)
      .filter((key) => name.test(key))
      .at(name.test("blobs") ? 1 : 0)]: content,
  });
}

it.each([
  ["no such folder or file", () => host.newPath()],
  ["not an absolute path", () => "image.tar"],
  ["see the server's data or home", () => "/"],
  ["see the server's data or home", () => host.folder],
  ["is damaged, or is no tar", () => save(Buffer.alloc(2000, "x"))],
  [
    "is damaged, or is no tar",
    async () => save((await tar(await ociFiles(small))).subarray(0, 1600)),
  ],
  ["no image archive", () => archive(small[0])],
  ["index.json is not as the image format has it", () => archive({ "index.json": "{}" })],
  ["only for linux/riscv64", () => archive(dockerFiles(small, { architecture: "riscv64" }))],
  ["does not match its digest", async () => withLayer(ociFiles(small), /blobs/, await tar({}))],
  ["does not match its digest", async () => withLayer(dockerFiles(small), /layer/, await tar({}))],
  ["outside the image", () => archive(ociFiles([{ "a/../../b": "" }]))],
  ["bad whiteout", () => archive(ociFiles([{ ".wh...": "" }]))],
  ["loop of links", () => archive(ociFiles([{ a: link("a"), "a/b": "" }]))],
  ["lacks /bin/sh, /usr/bin/env, basename", () => archive(ociFiles(small))],
  ["no program for this", () => archive(ociFiles([system, { "bin/sh": Buffer.alloc(64) }]))],
])("refuses a root: %s (case %#)", async (cause, make) => {
  await expect(host.sandboxes.toolchain(await make())).rejects.toMatchObject({
    code: "bad-root-file-system",
    message: expect.stringContaining(cause),
  });
  expect(fs.readdirSync(join(host.folder, "images/scratch"))).toEqual([]);
});
