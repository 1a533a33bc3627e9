import { execFile, execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { deno, denoEnv } from "../deno/deno.ts";
import { bin, tokens } from "../support/berth.ts";
import { makeRepository, scratch } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0", BERTH_SANDBOX_DISK_MB: "256" } });
const { client } = berth;
const origin = makeRepository({
  ".gitignore": "/play\n*.log\n",
  "src/a.js": "one\n",
  "src/b.js": "a file that is renamed\n",
  "src/c.js": "three\n",
  "docs/deep/guide.md": "guide\n",
});
const resource = await berth.onboard(origin.path);
const thread = await berth.attached(resource);
const { call, sh } = thread;

const at = (path: string, more = {}) => ({ ...call, path, ...more });
const codeOf = (answer) =>
  answer.then(
    () => "none",
    (error) => error.code,
  );
const cli = (...args: string[]) => berth.cli(...args, "--thread", thread.threadKey);
const drafts = () => sh("find . -name '.berth-*' | wc -l");

test("the diff holds every kind of work, applies to the base, and leaves .git as it was", async () => {
  expect(await client.changes(call)).toEqual({ base: origin.sha, files: [] });
  await sh(String.raw`
    echo committed >> src/a.js; git commit -qam Work
    git mv src/b.js src/d.js; rm src/c.js; touch docs/deep/guide.md
    printf 'x\0y' > $'odd\t\xff name'; echo ignored > a.log; git init -q empty
    printf '[diff]\nnoprefix\nexternal=false\ncontext=0\n[color]\nui=always\n' >> .git/config
    touch .git/index.lock`);
  const describeGit = "find .git -type f -printf '%p %s %T@\\n' | sort";
  const before = await sh(describeGit);

  expect((await client.changes(call)).files).toEqual([
    { path: "odd\t\udcff name", status: "added", additions: null, deletions: null },
    { path: "src/a.js", status: "modified", additions: 1, deletions: 0 },
    { path: "src/c.js", status: "deleted", additions: 0, deletions: 1 },
    { path: "src/d.js", from: "src/b.js", status: "renamed", additions: 0, deletions: 0 },
  ]);
  const { stdout } = await cli("diff", resource);
  const clone = scratch();
  origin.git("clone", "--quiet", ".", clone);
  execFileSync("git", ["apply"], { cwd: clone, input: stdout });
  expect(readdirSync(join(clone, "src"))).toEqual(["a.js", "d.js"]);
  expect(readFileSync(Buffer.from(`${clone}/odd\t\xff name`, "latin1"), "utf8")).toBe("x\0y");

  expect((await client.changes(at("src/a.js", { base: "HEAD" }))).files).toEqual([]);
  expect(await codeOf(buffer(client.diff({ ...call, base: "nowhere" })))).toBe("unknown-ref");
  expect(await sh(`${describeGit}; ls -A /tmp; rm .git/index.lock`)).toBe(before);
});

test("a listing comes in pages, and each name in it can be used", async () => {
  await sh(String.raw`
    mkdir -p play/l/{a/node_modules,closed}; cd play/l
    touch a/{1,2} a.b $'new\nline' $'\xe9' é; chmod 0 closed; mkfifo pipe; ln -s /etc out`);
  const entries = [];
  let after: string | undefined;
  do {
    const page = await client.listFiles(
      at("play/l", { depth: 9, limit: 2, exclude: ["node_modules"], after }),
    );
    entries.push(...page.entries);
    after = page.next;
  } while (after);
  expect(entries.map(({ path }) => path.slice("play/l/".length))).toEqual([
    ...["a", "a/1", "a/2", "a.b", "closed", "new\nline", "out", "pipe", "é", "\udce9"],
  ]);
  expect(entries.slice(6, 8)).toMatchObject([
    { kind: "symlink", target: "/etc" },
    { kind: "other" },
  ]);
  expect(await client.statFile(at("play/l/\udce9"))).toEqual({
    ...entries.at(-1),
    mode: "644",
    size: 0,
  });
  expect(await codeOf(client.listFiles(at("src/a.js")))).toBe("not-a-folder");
  expect(await codeOf(client.listFiles(at("play/l/closed")))).toBe("file-refused");
  expect(await codeOf(client.statFile(at("nothing")))).toBe("file-not-found");
});

test("no file call leaves the workspace", async () => {
  await sh("mkdir -p play; ln -s /tmp play/tmp; echo kept > /tmp/kept");
  for (const folder of ["play/tmp", "../tmp", "/tmp"]) {
    const file = `${folder}/kept`;
    const calls = [
      client.listFiles(at(folder)),
      client.statFile(at(file)),
      client.makeFolder(at(`${folder}/new`)),
      client.removeFile(at(file)),
      client.moveFile(at(file, { to: "play/taken" })),
      client.moveFile(at("src/a.js", { to: `${folder}/new` })),
      client.upload(at(file, { content: "x" })),
      client.uploadFolder(at(folder, { content: Buffer.alloc(1024) })),
      buffer(client.download(at(file))),
      buffer(client.downloadFolder(at(folder))),
      buffer(client.watchFiles(at(folder))),
    ];
    expect(await Promise.all(calls.map(codeOf))).toEqual(calls.map(() => "path-escape"));
  }
  await client.removeFile(at("play/tmp/", { recursive: true }));
  expect(await sh("test ! -L play/tmp; cat /tmp/*")).toBe("kept");
});

test("a move or a removal destroys only what it was told to", async () => {
  const move = (path, to, more = {}) => client.moveFile(at(path, { to, ...more }));
  expect(await move("docs", "play/m/docs")).toMatchObject({ path: "play/m/docs", kind: "folder" });
  await thread.write("play/m/new", "new");
  const guide = "play/m/docs/deep/guide.md";
  expect(await codeOf(move("play/m/new", guide))).toBe("file-exists");
  expect(await codeOf(move("play/m/new", "play/m/docs", { overwrite: true }))).toBe("file-exists");
  expect(await codeOf(move("play/m", "play/m/docs/in"))).toBe("file-refused");
  expect(await move("play/m/new", guide, { overwrite: true })).toMatchObject({ size: 3 });

  await sh("test ! -e docs; chmod 555 play/m/docs/deep");
  expect(await codeOf(client.removeFile(at("play/m")))).toBe("folder-not-empty");
  expect(await codeOf(client.removeFile(at("src/..", { recursive: true })))).toBe("file-refused");
  const removal = await cli("files", "rm", resource, "play/m", "-r");
  expect(removal).toMatchObject({ stdout: "Removed play/m.\n", exitCode: 0 });
  expect(await client.removeFile(at("play/m"))).toEqual({ removed: false });
});

test("a large file goes up and down unchanged", async () => {
  const content = randomBytes(24 * 1024 * 1024);
  const path = "play/big/100% a+b&c=é.bin";
  const sent = await client.upload(at(path, { content, mode: "750", fence: 0 }));
  expect(sent.bytes).toBe(content.length);
  const digest = createHash("md5").update(content).digest("hex");
  expect(await sh("stat -c %a play/big/*; md5sum < play/big/100%*é.bin")).toBe(`750\n${digest}  -`);
  expect((await buffer(client.download(at(path)))).equals(content)).toBe(true);
  await client.upload(at("play/empty", { content: "" }));
  expect(await buffer(client.download(at("play/empty")))).toHaveLength(0);
  // Its reader leaves. The last test's detach shows that this holds nothing.
  for await (const _ of client.download(at(path))) break;
});

test("an upload that is cut off or refused changes nothing", async () => {
  const source = scratch();
  writeFileSync(join(source, "a.js"), "new");
  const tar = execFileSync("tar", ["-C", source, "-c", "a.js"]);
  async function* cutOff() {
    yield tar;
    await expect.poll(drafts).toBe("1");
    throw new Error("The source broke");
  }
  for (const [name, path] of [
    ["upload", "src/a.js"],
    ["uploadFolder", "src"],
  ]) {
    await expect(client[name](at(path, { content: cutOff() }))).rejects.toThrow("The source broke");
    await expect.poll(drafts).toBe("0");
  }
  const short = tar.subarray(0, 1024);
  expect(await codeOf(client.uploadFolder(at("src", { content: short })))).toBe("bad-archive");

  async function* endless() {
    for (const chunk = Buffer.alloc(1024 * 1024, 1); ; ) yield chunk;
  }
  expect(await codeOf(client.uploadFolder(at("src", { content: endless() })))).toBe("bad-archive");
  expect(await codeOf(client.upload(at("src", { content: endless() })))).toBe("not-a-file");
  await expect(client.upload(at("src/a.js", { content: endless() }))).rejects.toThrow(/256/);
  await expect.poll(drafts).toBe("0");
  expect(await sh("cat src/a.js")).toBe("one\ncommitted");
  await thread.write("play/after", "There is room again");

  const query = `${new URLSearchParams(call)}&path=%FF`;
  expect((await berth.call(`/files/upload?${query}`, "x", tokens.operator)).status).toBe(400);
});

test("berth cp copies folders both ways, and brings no symlink to this machine's files", async () => {
  const [source, back] = [join(scratch(), "tools"), scratch()];
  mkdirSync(join(source, "node_modules"), { recursive: true });
  writeFileSync(join(source, "run"), "echo ran", { mode: 0o755 });
  symlinkSync("run", join(source, "alias"));
  symlinkSync("/etc/passwd", join(source, "report"));

  const up = await cli("cp", resource, source, ":play", "--exclude", "node_modules");
  expect(up).toMatchObject({ stdout: "Copied 8 bytes to :play/tools.\n", exitCode: 0 });
  expect(await sh("cd play/tools; ./alias; ls")).toBe("ran\nalias\nreport\nrun");

  const down = await cli("cp", resource, ":play/tools/.", back);
  expect(down).toMatchObject({ stderr: expect.stringContaining('Left out "report"'), exitCode: 0 });
  expect(readdirSync(back)).toEqual(["alias", "run"]);
  await cli("cp", resource, ":play/tools/alias", join(back, "new/copy"));
  expect(lstatSync(join(back, "new/copy")).mode).toBe(0o100755);

  const copy = [
    "cp",
    resource,
    ":play/tools",
    back,
    "-t",
    thread.threadKey,
    "--keep-outside-links",
  ];
  await promisify(execFile)(deno, ["run", "--allow-all", bin, ...copy], {
    env: { ...berth.env, ...denoEnv },
  });
  expect(readdirSync(join(back, "tools"))).toEqual(["alias", "report", "run"]);

  await sh("chmod 0 play/tools/run");
  const refused = await cli("cp", resource, ":play/tools", join(back, "again"));
  expect(refused).toMatchObject({
    stderr: expect.stringMatching(/tools\/run.*permissions/),
    exitCode: 1,
  });
  expect(existsSync(join(back, "again"))).toBe(false);
});

function watching(input) {
  const seen = [];
  const leaving = new AbortController();
  const ended = (async () => {
    for await (const { type, path, reason } of client.watchFiles(input, leaving)) {
      seen.push(`${type} ${path ?? reason ?? ""}`.trim());
    }
  })();
  const sees = (...events) => expect.poll(() => seen).toEqual(expect.arrayContaining(events));
  return { seen, sees, ended, leave: () => Promise.allSettled([ended, leaving.abort()]) };
}

test("a watch follows new and moved folders, and a file that is replaced", async () => {
  await sh("mkdir -p play/w/old; touch play/w/file");
  const [folder, file] = [watching(at("play/w")), watching(at("play/w/file"))];
  await Promise.all([folder.sees("ready"), file.sees("ready")]);

  await sh("cd play/w; mkdir -p a/b node_modules; touch a/b/c node_modules/x; mv old new");
  await folder.sees("changed play/w/a/b/c", "removed play/w/old", "changed play/w/new");
  await sh("cd play/w; touch new/in; rm a/b/c");
  await thread.write("play/w/file", "replaced");
  await folder.sees("changed play/w/new/in", "removed play/w/a/b/c", "changed play/w/file");
  await file.sees("changed play/w/file");
  expect(new Set(file.seen)).toEqual(new Set(["ready", "changed play/w/file"]));
  await file.leave();

  await sh("rm -r play/w");
  await folder.ended;
  expect(folder.seen.at(-1)).toBe("end removed");
  expect(folder.seen.join()).not.toMatch(/node_modules|draft|old\//);
});

test("a watch that its caller left is freed, and an open one keeps no workspace", async () => {
  for (let count = 0; count < 40; count++)
    for await (const _ of client.watchFiles(at("src"))) break;
  const watch = watching(call);
  await watch.sees("ready");
  await sh("chmod -R u+rwx play; rm -rf play empty");
  expect(await thread.detach()).toMatchObject({ released: true });
  await watch.ended;
  expect(watch.seen.at(-1)).toBe("end stopped");
});
