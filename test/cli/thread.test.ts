import { createHash, randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { tokens, until } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";
import { refusal, run, start } from "./shell.ts";

const server = await useBerth();
const source = makeRepository();
source.commitOn("next", { "README.md": "next\n" });
const resource = await server.onboard(source.path, { resource: "repo:acme/app" });

const { env } = server;
const execLine = (thread, command, flags = []) => [
  "exec",
  "app",
  "--thread",
  thread,
  ...flags,
  "--",
  ...command,
];
const exec = (thread, command, flags?) => run(execLine(thread, [command].flat(), flags), { env });
const thread = (verb, name, args = [], input = "") =>
  run(["thread", verb, "app", "--thread", name, ...args], { env, input });

describe("berth exec", () => {
  test("attaches a new thread, keeps the streams apart and exits with the command's code", async () => {
    const result = await exec("main", "cat README.md; echo oops >&2; exit 7");
    expect(result).toMatchObject({
      stdout: "hello\n",
      stderr: expect.stringMatching(/oops\n$/),
      exitCode: 7,
    });
    expect((await run(["thread", "list"], { env })).stdout).toMatch(
      /^repo:acme\/app +cli:main +attached +main /m,
    );
  });

  test("keeps each of several arguments whole", async () => {
    const words = ["two words", "it's", "$HOME", "*", "", "a\nb", "--json", "~", "`id`;"];
    const { stdout } = await exec("main", ["printf", "[%s]", ...words]);
    expect(stdout).toBe(words.map((word) => `[${word}]`).join(""));
  });

  test("passes any bytes, in any amount", async () => {
    const result = await exec(
      "main",
      "head -c 3000000 /dev/urandom | tee /tmp/bytes; sha256sum < /tmp/bytes >&2",
    );
    expect(result.stderr).toContain(createHash("sha256").update(result.bytes()).digest("hex"));
  });

  test("sets variables, and gives one document with --json", async () => {
    const flags = ["--json", "--env", "A=b=c d", "--env", "BERTH_SPARES"];
    const result = await exec("main", "echo $A $BERTH_SPARES; exit 3", flags);
    expect(result.json()).toMatchObject({ stdout: "b=c d 1\n", exitCode: 3 });
    expect(result.exitCode).toBe(3);
  });

  test("says when the time limit ended the command", async () => {
    const result = await exec("main", "sleep 30", ["--timeout", "0.3"]);
    expect(result).toMatchObject(refusal(124, /time limit of 300ms/));
  });

  test.each([
    ["Ctrl-C", 130, (child) => child.kill("SIGINT")],
    ["a closed pipe", 141, (child) => child.stdout.destroy()],
  ])("kills the command on %s", async (_, exitCode, interrupt) => {
    const running = start(execLine("main", ["echo $$; while echo; do sleep 0.05; done"]), { env });
    const pid = await until(() => Number.parseInt(running.output().stdout, 10));
    interrupt(running.child);
    expect(await running.done).toMatchObject({ exitCode, stderr: "" });
    expect(await exec("main", `test -e /proc/${pid}`)).toMatchObject({ exitCode: 1 });
  });

  test("leaves an attached workspace alone, until a ref is named", async () => {
    const moving = makeRepository();
    const name = await server.onboard(moving.path);
    const head = async (...flags) =>
      (
        await run(["exec", name, "-t", "a", ...flags, "--", "git rev-parse HEAD"], { env })
      ).stdout.trim();
    expect(await head()).toBe(moving.sha);
    const tip = moving.commit({ "new.txt": "" });
    await run(["thread", "attach", name, "-t", "b", "--sha", tip], { env });
    expect(await head()).toBe(moving.sha);
    expect(await head("--ref", "main")).toBe(tip);
  });

  test("says so when the build output is another commit's", async () => {
    const name = await server.onboard(source.path, { commands: { build: "touch built" } });
    const at = (ref) => run(["exec", name, "-t", ref, "--ref", ref, "--", "true"], { env });
    expect((await at("main")).stderr).not.toContain("build output");
    expect((await at("next")).stderr).toContain("up to date with: touch built");
  });

  test("fails with 125 on a branch or a repository that is not there", async () => {
    expect(await exec("lost", "true", ["--ref", "nope"])).toMatchObject(
      refusal(125, /unknown-ref/),
    );
    const elsewhere = await run(["exec", "nope", "-t", "a", "--", "true"], { env });
    expect(elsewhere).toMatchObject(refusal(125, /not-onboarded/));
  });

  test("needs no more than the operator's token", async () => {
    const operator = { ...env, BERTH_URL: server.url, BERTH_TOKEN: tokens.operator };
    const result = await run(["exec", "acme/app", "-t", "main", "--", "echo", "in"], {
      env: operator,
    });
    expect(result).toMatchObject({ stdout: "in\n", exitCode: 0 });
  });
});

test.each([
  ["detach", (name) => thread("detach", name)],
  ["another-ref", (name) => exec(name, "true", ["--ref", "next"])],
])("after %s, the command that is printed restores the work", async (cause, discard) => {
  const name = `job:${cause}`;
  await exec(name, "echo precious > work.txt");
  const [, restore] = /^ {2}berth (.*)$/m.exec((await discard(name)).stderr);
  expect(await run(restore.split(" "), { env })).toMatchObject({ exitCode: 0 });
  expect((await exec(name, "cat work.txt")).stdout).toBe("precious\n");
});

test("a busy thread is detached only by force", async () => {
  const running = start(execLine("busy", ["echo started; sleep 30"]), { env });
  await until(() => running.output().stdout);
  expect(await thread("detach", "busy")).toMatchObject({ exitCode: 1 });
  expect(await thread("detach", "busy", ["--force"])).toMatchObject({ exitCode: 0 });
  expect((await running.done).exitCode).not.toBe(0);
  const { threads } = (await run(["thread", "list", resource, "--json"], { env })).json();
  expect(threads).toContainEqual(
    expect.objectContaining({ threadKey: "cli:busy", state: "detached" }),
  );
});

describe("a thread's files", () => {
  test("go in and come out byte for byte", async () => {
    const content = randomBytes(512 * 1024);
    expect(await thread("write", "files", ["new folder/ü.bin"], content)).toMatchObject({
      exitCode: 0,
    });
    expect((await thread("read", "files", ["new folder/ü.bin"])).bytes().equals(content)).toBe(
      true,
    );
  });

  test("are refused, never cut, when they are too large", async () => {
    const tooLarge = refusal(1, /file-too-large/);
    expect(await thread("write", "files", ["big"], "x".repeat(512 * 1024 + 1))).toMatchObject(
      tooLarge,
    );
    await exec("files", "head -c 600000 /dev/zero > big");
    expect(await thread("read", "files", ["big"])).toMatchObject({ ...tooLarge, stdout: "" });
  });

  test("can be copied from a local file, if it exists", async () => {
    await thread("write", "files", ["copy.md", `${source.path}/README.md`]);
    expect((await thread("read", "files", ["copy.md"])).stdout).toBe("hello\n");
    const missing = await thread("write", "files", ["copy.md", `${source.path}/missing`]);
    expect(missing).toMatchObject(refusal(2, /missing" cannot be read/));
  });

  test("stay inside the workspace", async () => {
    expect(await thread("read", "files", ["../etc/passwd"])).toMatchObject(
      refusal(1, /path-escape/),
    );
  });
});
