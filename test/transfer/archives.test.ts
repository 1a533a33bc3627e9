import { execFileSync } from "node:child_process";
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { pack as libraryPack } from "tar-stream";
import { afterAll, expect, test } from "vitest";
import { toRaw, toText } from "#berth/sandbox/transfer/names";
import { pack } from "#berth/sandbox/transfer/pack";
import { decodeHeader, encodeHeader } from "#berth/sandbox/transfer/tar-format";
import { unpack } from "#berth/sandbox/transfer/unpack";
import { removeScratch, scratch } from "../support/repository.ts";

afterAll(removeScratch);

const bash = (cwd: string, script: string, input?: Buffer) =>
  execFileSync("bash", ["-ec", script], { cwd, input });
const contentOf = (folder: string) =>
  bash(
    folder,
    "find . -mindepth 1 -printf '%p %y %m %l\\n' -type f -exec cat {} + | LC_ALL=C sort",
  ).toString("latin1");
const unpackBytes = (tar: Buffer, folder: string, options = {}) =>
  unpack(Readable.from([tar.subarray(0, 700), tar.subarray(700)]), folder, options);

function tarOf(...headers) {
  const tar = libraryPack();
  for (const header of headers) tar.entry({ ...header }, header.type ? "" : "new");
  tar.finalize();
  return buffer(tar);
}
const link = (name, linkname) => ({ name, linkname, type: "symlink" });

test("every name survives as text", () => {
  const name = fc.string({
    unit: fc.constantFrom(..."a/\x80\xa0\xa9\xc0\xc3\xed\xb2\xf0\x9f\xf4\xff"),
  });
  fc.assert(
    fc.property(name, (raw) => toRaw(JSON.parse(JSON.stringify(toText(raw)))) === raw),
    { seed: 1, numRuns: 2000 },
  );
  expect(toText(toRaw("é 日本 💀"))).toBe("é 日本 💀");
});

test("odd names, links and modes go to GNU tar and come from it", async () => {
  const source = scratch();
  bash(
    source,
    String.raw`long=$(printf 'n%.0s' {1..200}); mkdir -p empty private $long/$long; chmod 700 private
    for name in $'\xff\xfe' $'a\nb' ' -x' 'é\' $long/$long/$long $(printf 'h%.0s' {1..100}); do echo 1 > "$name"; done
    echo 1 > run; chmod 755 run; ln run twin; touch none; ln -s $long/$long far; ln -s /nowhere dangling`,
  );
  const byTar = scratch();
  bash(byTar, "tar -x", await buffer(pack(source)));
  expect(contentOf(byTar)).toBe(contentOf(source));
  for (const format of ["gnu", "pax"]) {
    const folder = join(scratch(), "new/folder");
    await unpackBytes(bash(source, `tar -c --format=${format} . 2>&-`), folder);
    expect(contentOf(folder)).toBe(contentOf(source));
  }
  const huge = { type: "0", name: "huge", target: "", mode: 0o644, size: 2 ** 40 };
  expect(decodeHeader(encodeHeader(huge, 0))).toEqual(huge);
});

test("a hostile or broken archive writes nothing, in its folder or outside", async () => {
  const top = scratch();
  const [folder, outside] = [join(top, "folder"), join(top, "outside")];
  bash(
    top,
    "mkdir -p folder/sub outside; echo old | tee folder/a outside/secret; ln -s ../outside folder/own",
  );
  const before = contentOf(top);
  const first = { name: "a" };
  const whole = await tarOf(first, { name: "b" });
  const archives = [
    [await tarOf(first, { name: "../../../outside/x" }), "bad-archive"],
    [await tarOf(first, { name: `${outside}/x` }), "bad-archive"],
    [await tarOf(first, link("l", outside), { name: "l/x" }), "bad-archive"],
    [await tarOf({ name: "l/x" }, link("l", outside), { name: "l/y" }), "bad-archive"],
    [await tarOf(first, { name: "h", type: "link", linkname: `${outside}/secret` }), "bad-archive"],
    [
      await tarOf(link("l", outside), { name: "h", type: "link", linkname: "l/secret" }),
      "bad-archive",
    ],
    [await tarOf(first, { name: "disk", type: "block-device" }), "bad-archive"],
    [await tarOf(first, { name: "own/x" }), "file-exists"],
    [await tarOf(first, { name: "sub" }), "file-exists"],
    [Buffer.concat([whole, whole]), "bad-archive"],
    [bash(top, "gzip", whole), "bad-archive"],
    ...[0, 513, 1024, 2048].map((length) => [whole.subarray(0, length), "bad-archive"]),
  ];
  for (const [tar, code] of archives) {
    await expect(unpackBytes(tar, folder)).rejects.toMatchObject({ code });
  }
  expect(contentOf(top)).toBe(before);
});

test("a folder gains files, but no set-uid bit and no symlink that leads outside", async () => {
  const [folder, outside] = [scratch(), join(scratch(), "secret")];
  mkdirSync(join(folder, "sub"));
  writeFileSync(join(folder, "sub/kept"), "");
  writeFileSync(outside, "old");
  symlinkSync(outside, join(folder, "own"));
  const tar = await tarOf(
    { name: "own", mode: 0o6755 },
    ...[link("sub/up", ".."), link("sub/near", "../own")],
    ...[link("absolute", outside), link("sub/above", "../.."), link("chain", "sub/up/..")],
  );
  const skipped = [];
  await unpackBytes(tar, folder, { onOutsideLink: (path) => skipped.push(path) });
  expect(skipped).toEqual(["absolute", "sub/above", "chain"]);
  expect(readdirSync(join(folder, "sub"))).toEqual(["kept", "near", "up"]);
  expect(statSync(join(folder, "own")).mode & 0o7000).toBe(0);
  expect([outside, join(folder, "sub/near")].map((path) => readFileSync(path, "utf8"))).toEqual([
    "old",
    "new",
  ]);
});
