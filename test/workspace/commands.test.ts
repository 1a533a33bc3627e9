import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0", BERTH_ACTIVE_THREADS: "1" } });
const { client } = berth;
const resource = await berth.onboard(makeRepository().path);
const thread = await berth.attached(resource);

const base64 = (data) => Buffer.from(data).toString("base64");
const named = (execId: string) => ({ ...thread.call, execId });
const start = (execId: string, command: string, options = {}) =>
  client.start({ ...named(execId), command, ...options });
const type = (execId: string, text: string) =>
  client.stdin({ ...named(execId), data: base64(text) });
const survivors = (name: string) => thread.sh(`grep -lx ${name} /proc/*/comm | wc -l`);
const family = (name: string) =>
  `cp /bin/sleep /tmp/${name}; (setsid sh -c '/tmp/${name} 99; :' &); /tmp/${name} 99 & echo begun`;

async function heard(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  const bytes = (name) =>
    Buffer.concat(
      events.filter(({ type }) => type === name).map(({ data }) => Buffer.from(data, "base64")),
    );
  const [stdout, stderr] = [bytes("stdout"), bytes("stderr")];
  return { events, bytes: stdout, stdout: `${stdout}`, stderr: `${stderr}`, ...events.at(-1) };
}
const logs = (execId: string, options = {}) => heard(client.logs({ ...named(execId), ...options }));
const ended = (execId: string) => logs(execId, { follow: true });
const prints = (execId: string, text: string) =>
  expect.poll(async () => (await logs(execId)).stdout).toContain(text);
const listed = async (execId: string) =>
  (await client.processes(thread.call)).processes.find((process) => process.execId === execId);

describe("the usual faults of sandboxes", () => {
  test("a timeout leaves no grandchild running", async () => {
    const command = `${family("late")}; trap '' TERM; /tmp/late 99`;
    const result = await thread.exec(command, { timeoutMs: 3000 });
    expect(result).toMatchObject({ stdout: "begun\n", exitCode: 124 });
    expect(await survivors("late")).toBe("0");
  });

  test("a background child that holds the pipes does not hang the call", async () => {
    const result = await thread.exec("sleep 999 & echo left", { execId: "holder" });
    expect(result).toMatchObject({ stdout: "left\n", exitCode: 0, timedOut: false });
    expect(await listed("holder")).toMatchObject({ state: "lingering", exitCode: 0 });
    expect(await client.kill(named("holder"))).toMatchObject({ found: true });
    expect(await listed("holder")).toBeUndefined();
  });

  test("truncation keeps the failing test at the end, also in a replay", async () => {
    const command =
      "yes PASS | head -c 3000000 | tee /dev/stderr; echo FAIL a; echo FAIL b >&2; exit 1";
    for (const _ of ["run", "replay"]) {
      const { stdout, stderr, ...rest } = await thread.exec(command, { execId: "suite" });
      expect(rest).toMatchObject({ exitCode: 1, truncated: true });
      expect([stdout.slice(-7), stderr.slice(-7)]).toEqual(["FAIL a\n", "FAIL b\n"]);
    }
  });

  test("bytes that are not UTF-8 pass both ways, and spoil no text around them", async () => {
    const every = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
    await start("bytes", "cat", { stdin: true });
    await client.stdin({ ...named("bytes"), data: base64(every), end: true });
    expect((await ended("bytes")).bytes).toEqual(every);
    const split = String.raw`printf 'a\xffb\xc3'; sleep 0.1; printf '\xa9'`;
    expect((await thread.exec(split)).stdout).toBe("a\uFFFDbé");
  });

  test("a tool that wants a terminal does not wait for one", async () => {
    const { stdout, timedOut } = await thread.exec(`
      read -p 'Sure? ' || echo no answer
      read </dev/tty || echo no terminal
      git commit --allow-empty >&2 || echo no editor
      printf 'protocol=https\\nhost=example.test\\n' | git credential fill || echo no password
      git -p log -1 --format=tformat:paged`);
    expect(stdout).toBe("no answer\nno terminal\nno editor\nno password\npaged\n");
    expect(timedOut).toBe(false);
  });

  test("a gigabyte of output is held by nobody", async () => {
    const residentMb = (status: string) => Number(/VmRSS:\s*(\d+)/.exec(status)[1]) / 1024;
    const server = () => residentMb(readFileSync(`/proc/${berth.pid()}/status`, "utf8"));
    const before = server();
    let most = before;
    const watch = setInterval(() => (most = Math.max(most, server())), 50);
    const agent = "grep -h VmRSS $(dirname $(grep -lx berth-agent /proc/*/comm))/status >&2";
    const { stdout, stderr } = await thread
      .exec(`head -c 1000000000 /dev/zero; echo end; ${agent}`)
      .finally(() => clearInterval(watch));
    expect(stdout.slice(-4)).toBe("end\n");
    expect(most - before).toBeLessThan(200);
    expect(residentMb(stderr)).toBeLessThan(300);
  });
});

describe("output", () => {
  test("resumes at any offset: live, after a crash of the server, and after the end", async () => {
    const command = "echo one; echo uno >&2; read; echo two; echo dos >&2; read; exit 5";
    const call = { ...named("resumed"), command, stdin: true };
    const from = { stdout: 0, stderr: 0 };
    for await (const event of client.execStream(call)) {
      if ("offset" in event) from[event.type] = event.offset;
      if (from.stdout === 4 && from.stderr === 4) break;
    }
    await type("resumed", "\n");
    await berth.kill();
    await berth.start();
    await expect
      .poll(() => logs("resumed", { from }))
      .toMatchObject({ stdout: "two\n", stderr: "dos\n", type: "running" });
    expect(await type("resumed", "\n")).toEqual({ offset: 2 });
    const rest = { stdout: "wo\n", stderr: "", exitCode: 5 };
    for (const _ of ["perhaps live", "from the journal"]) {
      const again = await heard(client.execStream({ ...call, from: { stdout: 5, stderr: 8 } }));
      expect(again).toMatchObject(rest);
    }
    await expect(logs("never started")).rejects.toMatchObject({ code: "unknown-exec" });
  });

  test("that is no longer kept is counted, and the offsets stay true", async () => {
    await thread.exec("head -c 3000000 /dev/zero", { execId: "long" });
    const { events, bytes } = await logs("long", { from: { stdout: 1_000_000 } });
    const tailAt = 3_000_000 - 2 ** 20;
    const gap = { type: "gap", stream: "stdout", bytes: tailAt - 1_000_000, offset: tailAt };
    expect([events[1], bytes.length, events.at(-2).offset]).toEqual([gap, 2 ** 20, 3_000_000]);
  });
});

describe("stdin", () => {
  test("may come whole, and what is left unread reaches no other command", async () => {
    expect((await thread.exec("cat /dev/stdin", { stdin: "é\n" })).stdout).toBe("é\n");
    await thread.exec("true", { stdin: "secret" });
    for (let count = 0; count < 3; count++) {
      expect(await thread.sh("cat; ls /proc/$$/fd/5 2>&- || true")).toBe("");
    }
  });

  test("takes a repeated write once, and refuses a gap or a write after the end", async () => {
    await start("fed", "cat; sleep 999", { stdin: true });
    const write = (text, offset, end?) =>
      client.stdin({ ...named("fed"), data: base64(text), offset, end });
    const answers = [await write("abc", 0), await write("abc", 0), await write("bcde", 1)];
    expect(answers.map(({ offset }) => offset)).toEqual([3, 3, 5]);
    await expect(write("x", 6)).rejects.toThrow("has 5 bytes");
    for (const _ of [1, 2]) expect(await write("f", 5, true)).toEqual({ offset: 6 });
    await expect(write("g", 6)).rejects.toMatchObject({ code: "stdin-refused" });
    await prints("fed", "f");
    await client.kill(named("fed"));
    expect(await ended("fed")).toMatchObject({ stdout: "abcdef", exitCode: 137 });
    await expect(write("g", 6)).rejects.toMatchObject({ code: "not-running" });
  });

  test("holds the writer back until the command reads", async () => {
    await start("slow", "until [ -e /tmp/read ]; do sleep 0.1; done; wc -c", { stdin: true });
    const data = base64(Buffer.alloc(256 * 1024));
    let sent = 0;
    const writing = (async () => {
      for (; sent < 16; sent++) await client.stdin({ ...named("slow"), data, end: sent === 15 });
    })();
    await expect.poll(() => sent).toBeGreaterThan(0);
    await thread.sh("sleep 0.5");
    expect(sent).toBeLessThan(8);
    await thread.sh("touch /tmp/read");
    await writing;
    expect((await ended("slow")).stdout).toBe(`${4 * 2 ** 20}\n`);
  });
});

describe("a background command", () => {
  const server = `node -e 'process.on("SIGUSR2", () => console.log("reloaded"))
    .on("SIGTERM", () => setTimeout(() => { console.log("drained"); process.exit(3) }, 300));
    console.log("ready"); setInterval(() => {}, 1000)'`;

  test("holds no slot, and takes signals while another thread has the only one", async () => {
    await start("server", server);
    await prints("server", "ready");
    const other = berth.thread(resource);
    await other.attach({ refHint: "main", runId: "holds the slot" });
    expect(await listed("server")).toMatchObject({ state: "running", background: true });
    await client.kill({ ...named("server"), signal: "SIGUSR2" });
    await prints("server", "reloaded");
    await client.kill({ ...named("server"), signal: "SIGTERM" });
    const stdout = "ready\nreloaded\ndrained\n";
    expect(await ended("server")).toMatchObject({ stdout, exitCode: 3 });
    expect(await listed("server")).toMatchObject({ state: "exited", exitCode: 3 });
    await other.detach();
  });

  test("has no time limit but its own", async () => {
    await start("limited", "sleep 99", { timeoutMs: 100 });
    expect(await ended("limited")).toMatchObject({ exitCode: 124, timedOut: true });
    await start("daylong", "true", { timeoutMs: 24 * 3_600_000 });
    expect(await ended("daylong")).toMatchObject({ exitCode: 0 });
  });

  test("is heard out when a signal ends its shell first", async () => {
    await start("wrapped", `${server}; echo never`);
    await prints("wrapped", "ready");
    await client.kill({ ...named("wrapped"), signal: "SIGTERM" });
    expect(await ended("wrapped")).toMatchObject({ stdout: "ready\ndrained\n", exitCode: 143 });
  });

  test("ends at an interrupt, though a job of its own ignores that", async () => {
    await start("interrupted", "sleep 999 & echo ready; wait");
    await prints("interrupted", "ready");
    await client.kill({ ...named("interrupted"), signal: "SIGINT" });
    expect(await ended("interrupted")).toMatchObject({ exitCode: 130 });
    await client.kill(named("interrupted"));
  });

  test("does not wait for a reader of its log, who is told what passed by", async () => {
    await start("chatty", "read; head -c 60000000 /dev/zero; echo end", { stdin: true });
    const reader = client.logs({ ...named("chatty"), follow: true })[Symbol.asyncIterator]();
    await reader.next();
    await type("chatty", "\n");
    await expect.poll(() => listed("chatty")).toMatchObject({ state: "exited" });
    const { events, stdout } = await heard({ [Symbol.asyncIterator]: () => reader });
    expect(events.some(({ type }) => type === "gap")).toBe(true);
    expect([stdout.slice(-4), events.at(-2).offset]).toEqual(["end\n", 60_000_004]);
  });
});

test("a terminal has a size that can change, Ctrl-C and jobs", async () => {
  await start("tty", "bash --norc", { terminal: { columns: 100, rows: 30 } });
  await type("tty", "echo $TERM $(stty size)\r");
  await prints("tty", "xterm-256color 30 100\r\n");
  const watcher = `process.stdout.on("resize", () => console.log("now", process.stdout.columns));
    setInterval(() => {}, 1000); console.log(6 * 7 + "!")`.replace("\n", "");
  await type("tty", `node -e '${watcher}'\r`);
  await prints("tty", "42!");
  await client.resize({ ...named("tty"), columns: 132, rows: 40 });
  await expect.poll(async () => (await logs("tty")).stdout).toMatch(/now \S*132/);
  await type("tty", "\x1a");
  await prints("tty", "Stopped");
  await type("tty", "kill -9 %1; sh -c 'echo $((6 * 8))!; exec sleep 999'\r");
  await prints("tty", "48!");
  await type("tty", "exit 1\rhalf a liné\x03");
  await expect.poll(async () => (await logs("tty")).stdout).toMatch(/48!.*\^C.*\$ $/s);
  await type("tty", "exit $?\r");
  expect(await ended("tty")).toMatchObject({ exitCode: 130, stderr: "" });
});

test("a program that turns signal keys off gets them as input", async () => {
  const command = "stty raw -echo; echo ready; head -c 3 | od -An -tx1";
  await start("raw", command, { terminal: { columns: 80, rows: 24 } });
  await prints("raw", "ready");
  await type("raw", "\x03\x1c\x1a");
  await expect.poll(() => logs("raw")).toMatchObject({ stdout: "ready\n 03 1c 1a\n", exitCode: 0 });
});

test("the environment comes from the body alone, with checked names", async () => {
  const response = await fetch(`${berth.url}/exec`, {
    method: "POST",
    headers: { authorization: `Bearer ${berth.env.BERTH_OPERATOR_TOKEN}`, "x-env-leak": "header" },
    body: JSON.stringify({ ...thread.call, command: "env", env: { GIVEN: "body" } }),
  });
  const { stdout } = await response.json();
  expect(stdout).toContain("GIVEN=body");
  expect(stdout).not.toMatch(/leak|BERTH_OPERATOR_TOKEN|BERTH_SPARES/i);
  for (const name of ["A=B", "1A", "A;touch x", "BASH_FUNC_ls%%", "UID", "RANDOM"]) {
    await expect(thread.exec("true", { env: { [name]: "1" } })).rejects.toThrow(name);
  }
});

test("commits carry the caller's identity", async () => {
  const command = "git commit -q --allow-empty -m x; git log -1 --format='%an %ae, %cn %ce'";
  const author = { name: "Zoë O'Neil $(x)", email: "zoe@example.com" };
  const committer = { name: "Bot", email: "bot@example.com" };
  const zoe = `${author.name} ${author.email}`;
  expect((await thread.exec(command, { author })).stdout).toBe(`${zoe}, ${zoe}\n`);
  expect((await thread.exec(command, { author, committer })).stdout).toBe(
    `${zoe}, Bot bot@example.com\n`,
  );
  await expect(thread.exec(command, { author: { ...author, name: "a\nb" } })).rejects.toThrow(
    "author.name",
  );
});

test("a hard stop kills every process of the run, keeps its files, and spares another run", async () => {
  await client.runDeadline({ ...thread.call, runId: "second", remainingMs: 600_000 });
  await thread.sh(`echo work > kept.txt; ${family("doomed")}`);
  await start("daemon", "trap '' TERM; echo serving; /tmp/doomed 99");
  const running = thread.exec("/tmp/doomed 99");
  await expect.poll(() => survivors("doomed")).toBe("4");

  await expect(client.hardStop({ ...thread.call, runId: "first" })).rejects.toMatchObject({
    code: "stale-run",
  });
  expect(await survivors("doomed")).toBe("4");
  expect(await client.hardStop({ ...thread.call, runId: "second" })).toEqual({ killed: 3 });
  expect(await running).toMatchObject({ exitCode: 137 });
  expect(await client.hardStop(thread.call)).toEqual({ killed: 0 });
  expect(await logs("daemon")).toMatchObject({ stdout: "serving\n", exitCode: 137 });
  expect([await survivors("doomed"), await thread.sh("cat kept.txt")]).toEqual(["0", "work"]);
});

test("a background command's log outlives its sandbox", async () => {
  await start("stopped", "echo serving; sleep 999");
  await prints("stopped", "serving");
  await client.debug({ op: "stop-container", ...thread.call });
  expect(await ended("stopped")).toMatchObject({ stdout: "serving\n", exitCode: 137 });
});
