import { createHash, randomBytes } from "node:crypto";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { beforeAll, expect, it } from "vitest";
import type { Sandbox } from "#berth/sandbox/index";
import { output, useSandboxes } from "./harness.ts";

const host = useSandboxes();
let sandbox: Sandbox;
beforeAll(async () => {
  sandbox = await host.sandboxes.wake({ layer: host.newPath() });
  await output(
    sandbox,
    `echo old > file; mkdir folder locked; chmod 0 locked; mkfifo fifo; echo old > frozen; chmod 444 frozen
     ln -s file inside; ln -s /etc/passwd outside; ln -s /tmp door; ln -s /tmp/none dangling; ln -s loop loop`,
  );
});

const read = async (path: string) => text(await sandbox.read(path));
const write = (path: string, content = "new") => sandbox.write(path, Buffer.from(content));

it("writes any name as the commands' user, making its folders", async () => {
  const name = "a b/-c\n'$(d)'/😀";
  expect([await write(name, "é"), await write("empty", "")]).toEqual([2, 0]);
  expect([await read(`/workspace/folder/../${name}`), await read("empty")]).toEqual(["é", ""]);
  expect(await output(sandbox, "find 'a b' -printf '%u:%g %m\\n'")).toBe(
    "berth:berth 755\nberth:berth 755\nberth:berth 644",
  );
});

it("keeps a file's mode, and a symlink to it", async () => {
  await output(sandbox, "touch script; chmod 750 script; ln -s script alias");
  await write("alias", "echo ran");
  expect(await output(sandbox, "./script; stat -c %a script; readlink alias")).toBe(
    "ran\n750\nscript",
  );
});

it.each([
  ["../etc/passwd", "path-escape"],
  ["/workspace2/file", "path-escape"],
  ["/run/berth/journal/1", "path-escape"],
  ["outside", "path-escape"],
  ["door/file", "path-escape"],
  ["dangling", "path-escape"],
  ["missing/../../tmp/file", "path-escape"],
  ["", "not-a-file"],
  ["folder", "not-a-file"],
  ["fifo", "not-a-file"],
  ["locked/file", "file-refused"],
  ["file/child", "file-refused"],
  ["loop", "file-refused"],
  ["n".repeat(300), "file-refused"],
  ["a\0b", "file-refused"],
])("refuses %j with %s", async (path, code) => {
  await expect(read(path)).rejects.toMatchObject({ code });
  await expect(write(path)).rejects.toMatchObject({ code });
});

it("tells a missing file from a read-only one", async () => {
  await expect(read("missing/file")).rejects.toMatchObject({ code: "file-not-found" });
  await expect(write("frozen")).rejects.toMatchObject({ code: "file-refused" });
  expect(await read("frozen")).toBe("old\n");
});

it.each([new Error("the upload broke"), undefined])(
  "leaves the old content when a write is cut off: %s",
  async (error) => {
    const drafts = () => output(sandbox, "find . -maxdepth 1 -name '.berth-*' -size +0 | wc -l");
    const source = new PassThrough();
    const writing = sandbox.write("file", source);
    source.write("half");
    await expect.poll(drafts).toBe("1");
    source.destroy(error);
    await expect(writing).rejects.toThrow(error?.message ?? "Premature close");
    await expect.poll(drafts).toBe("0");
    expect(await read("inside")).toBe("old\n");
  },
);

it("streams a large file in and out, under another root", async () => {
  const block = randomBytes(1_000_000);
  const blocks = Array(200).fill(block);
  const sent = blocks.reduce((hash) => hash.update(block), createHash("md5")).digest("hex");
  expect(await sandbox.write("large", Readable.from(blocks), { root: "/tmp" })).toBe(200_000_000);
  const received = createHash("md5");
  for await (const chunk of await sandbox.read("/tmp/large", { root: "/tmp" }))
    received.update(chunk);
  expect(received.digest("hex")).toBe(sent);
  const agentKb = await output(sandbox, "grep -h VmRSS $(grep -l berth-agent /proc/[0-9]*/status)");
  expect(Number(/\d+/.exec(agentKb))).toBeLessThan(200_000);
});
