import { describe, expect, test } from "vitest";
import { tokens } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth();
const resource = await berth.onboard(makeRepository().path);
const thread = await berth.attached(resource);

describe("exec", () => {
  test("answers with both streams and the exit code", async () => {
    const env = { GREETING: "it's $HOME" };
    expect(await thread.exec('echo "$GREETING"; pwd >&2; cat; exit 3', { env })).toMatchObject({
      stdout: "it's $HOME\n",
      stderr: "/workspace\n",
      exitCode: 3,
      truncated: false,
    });
  });

  test("answers 124 at its limit, with the output so far", async () => {
    const result = await thread.exec("echo early; sleep 60", { timeoutMs: 2000 });
    expect(result).toMatchObject({ stdout: "early\n", exitCode: 124, timedOut: true });
  });

  test("keeps 100,000 characters whole, and the head and tail of more", async () => {
    const print = (count) => thread.exec(`node -e 'process.stdout.write("é".repeat(${count}))'`);
    expect(await print(100_000)).toMatchObject({ stdout: "é".repeat(100_000), truncated: false });
    expect((await print(100_001)).truncated).toBe(true);

    const { stdout, truncated } = await thread.exec(
      "echo first; yes 😀 | head -n 3000000; echo last",
    );
    expect(truncated).toBe(true);
    expect(stdout).toMatch(/^first\n[😀\n]+\[… output cut …\][😀\n]+last\n$/u);
    expect(stdout.length).toBeGreaterThan(99_990);
    expect(stdout.length).toBeLessThanOrEqual(100_000);
  });

  test("runs one execId once", async () => {
    const run = () => thread.exec("sleep 0.2; echo run >> runs; cat runs", { execId: "once" });
    const results = [...(await Promise.all([run(), run()])), await run()];
    expect(results.map(({ stdout }) => stdout)).toEqual(["run\n", "run\n", "run\n"]);
  });

  test("sends its headers while the command runs, then one document", async () => {
    const command = "until [ -e go ]; do sleep 0.05; done; echo done";
    const response = await fetch(`${berth.url}/exec`, {
      method: "POST",
      headers: { authorization: `Bearer ${tokens.operator}` },
      body: JSON.stringify({ ...thread.call, command }),
    });
    await thread.write("go", "");
    expect(await response.json()).toMatchObject({ stdout: "done\n", exitCode: 0 });
  });

  test("streams bytes as they come, and can be killed", async () => {
    const call = { ...thread.call, execId: "streamed" };
    const events = [];
    for await (const event of berth.client.execStream({
      ...call,
      command: "printf '\\xff'; sleep 60",
    })) {
      events.push(event);
      if (event.type === "stdout") await berth.client.kill(call);
    }
    expect(events).toEqual([
      { type: "started", execId: "streamed" },
      { type: "stdout", data: "/w==", offset: 1 },
      { type: "exit", exitCode: 137, timedOut: false },
    ]);
  });

  test("is not root, and sees neither a token nor the data folder", async () => {
    const seen = await thread.sh(
      `id -u; env; cat /proc/*/environ || true; ls ${berth.data} || true`,
    );
    expect(seen).toMatch(/^[1-9]\d*\n/);
    for (const secret of [...Object.values(tokens), "mirrors"]) expect(seen).not.toContain(secret);
  });
});

describe("files", () => {
  test.each(["plain.txt", "new/folder/-rf", "a b\n'$(c)'\"", "ü/😀"])(
    "%j goes in and out",
    async (path) => {
      expect(await thread.write(path, "\uFEFFé\0\r\n")).toEqual({ ok: true, bytes: 8 });
      expect(await thread.read(path)).toEqual({ content: "\uFEFFé\0\r\n", truncated: false });
    },
  );

  test("carry any bytes as base64, and say when text is not the file", async () => {
    const content = Buffer.from([0, 255, 254, 10]).toString("base64");
    await thread.write("binary", content, { encoding: "base64" });
    expect(await thread.read("binary", { encoding: "base64" })).toMatchObject({ content });
    expect(await thread.read("binary")).toMatchObject({ lossy: true });
    await expect(thread.write("binary", "not base64!", { encoding: "base64" })).rejects.toThrow(
      "base64",
    );
  });

  test("hold 512 KB, and a longer read ends on a whole character", async () => {
    const content = "\x01".repeat(512 * 1024);
    await thread.write("full", content);
    expect(await thread.read("full")).toEqual({ content, truncated: false });
    await expect(thread.write("full", `${content}!`)).rejects.toMatchObject({ code: "too-large" });

    await thread.sh("yes € | tr -d '\\n' | head -c 3000000 > long || true");
    expect(await thread.read("long")).toEqual({ content: "€".repeat(174_762), truncated: true });
  });

  test.each(["../etc/passwd", "/etc/passwd", "out/passwd"])("%s is outside", async (path) => {
    await thread.sh("ln -sfn /etc out");
    for (const route of ["/read", "/write"]) {
      const answer = await berth.call(route, { ...thread.call, path, content: "" });
      expect(answer).toMatchObject({ status: 400, body: { code: "path-escape" } });
    }
  });
});

test("an unattached thread is told to attach", async () => {
  const body = { ...berth.thread(resource).call, command: "true", path: "a", content: "" };
  const needs = "attach";
  expect(await berth.call("/exec", body)).toMatchObject({
    status: 200,
    body: { needs, exitCode: 127 },
  });
  expect(await berth.call("/read", body)).toMatchObject({ status: 409, body: { needs } });
  expect(await berth.call("/write", body)).toMatchObject({ status: 409, body: { needs } });
  expect(await berth.call("/detach", body)).toMatchObject({
    status: 200,
    body: { released: false },
  });
});
