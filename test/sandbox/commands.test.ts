import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, it } from "vitest";
import type { Sandbox } from "#berth/sandbox/index";
import { collect, launch, output, run, start, useSandboxes } from "./harness.ts";

const host = useSandboxes();
let sandbox: Sandbox;
beforeAll(async () => {
  sandbox = await host.sandboxes.wake({ layer: host.newPath() });
});

describe("a command", () => {
  it("gives both streams and its exit code, with bash's own messages", async () => {
    expect(await run(sandbox, "pwd; cat\nnope\nexit 3")).toEqual({
      stdout: "/workspace\n",
      stderr: "bash: line 2: nope: command not found\n",
      exitCode: 3,
      timedOut: false,
    });
  });

  it("is a shell of its own, which inherits nothing from the last", async () => {
    const unblock = "perl -MFcntl -e 'fcntl STDOUT, F_SETFL, O_NONBLOCK'";
    const state = "pwd; umask; env; trap -p; perl -MFcntl -e 'print fcntl STDOUT, F_GETFL, 0'";
    const before = await output(sandbox, state);
    for (let count = 0; count < 4; count++) {
      await run(sandbox, `cd /tmp; umask 77; export A=1; trap '' INT; ${unblock}`, {
        env: { B: "2" },
      });
    }
    expect(await output(sandbox, state)).toBe(before);
    expect(await run(sandbox, "kill $$; echo alive")).toMatchObject({
      stdout: "",
      stderr: "",
      exitCode: 143,
    });
  });

  it("counts $SECONDS from its own start, however long its shell has waited", async () => {
    await sleep(2100);
    expect(await output(sandbox, "echo $SECONDS")).toMatch(/^[01]$/);
  });

  it("takes its variables as text", async () => {
    const value = "a'b\"c\\n\n$(echo no) \u0001\u007f 😀 ";
    const { stdout } = await run(sandbox, 'printf %s "$VALUE"', { env: { VALUE: value } });
    expect(stdout).toBe(value);
  });

  it("is refused, with its id still unused, if bash cannot hold it", async () => {
    for (const bad of [
      { env: { "A;B": "" } },
      { env: { A: "\0" } },
      { command: "x".repeat(2 ** 21) },
    ]) {
      await expect(run(sandbox, "true", { execId: "refused", ...bad })).rejects.toMatchObject({
        code: "bad-command",
      });
    }
    expect((await run(sandbox, "echo ran", { execId: "refused" })).stdout).toBe("ran\n");
  });

  it("may be 64,000 four-byte characters long", async () => {
    const text = "😀".repeat(63_995);
    expect((await run(sandbox, `echo ${text}`)).stdout).toBe(`${text}\n`);
  });

  it("passes bytes that are not UTF-8", async () => {
    const [first] = await collect(start(sandbox, String.raw`printf '\xff\x00\xc3'`));
    expect(first).toEqual({ type: "stdout", data: Buffer.from([0xff, 0, 0xc3]) });
  });

  it("keeps its output apart from that of many others", async () => {
    const numbers = Array.from({ length: 16 }, (_, number) => `${number}`);
    const outputs = numbers.map((number) => output(sandbox, `sleep 0.1; echo ${number}`));
    expect(await Promise.all(outputs)).toEqual(numbers);
  });

  it("waits for a slow listener, which misses nothing", async () => {
    let bytes = 0;
    for await (const event of start(sandbox, "head -c 100000000 /dev/zero; touch /tmp/sent")) {
      if (bytes === 0) {
        await sleep(1000);
        expect((await run(sandbox, "test -e /tmp/sent")).exitCode).toBe(1);
      }
      if (event.type === "stdout") bytes += event.data.length;
    }
    expect(bytes).toBe(100_000_000);
  });
});

describe("processes", () => {
  const survivors = (name: string) => output(sandbox, `grep -lx ${name} /proc/*/comm | wc -l`);
  const family = (name: string) =>
    `cp /bin/sleep /tmp/${name}; (setsid /tmp/${name} 99 &); /tmp/${name} 99 & echo begun; /tmp/${name} 99`;

  it("all die at the time limit, those in a session of their own too", async () => {
    expect(await run(sandbox, family("limited"), { timeoutMs: 1500 })).toEqual({
      stdout: "begun\n",
      stderr: "",
      exitCode: 124,
      timedOut: true,
    });
    expect(await survivors("limited")).toBe("0");
  });

  it("all die at kill()", async () => {
    const execId = await launch(sandbox, family("killed"));
    await expect.poll(() => survivors("killed")).toBe("3");
    expect(await sandbox.running()).toBe(1);
    await sandbox.kill(execId);
    expect(await run(sandbox, "", { execId })).toMatchObject({ exitCode: 137, timedOut: false });
    expect([await survivors("killed"), await sandbox.running()]).toEqual(["0", 0]);
    await sandbox.kill(execId);
  });

  it("live on in the background, writing to pipes that nobody hears", async () => {
    const chatter = "while [ ! -e /tmp/go ]; do sleep 0.05; done; seq 100000 && touch /tmp/gone";
    expect(await output(sandbox, `(${chatter}) & echo left`)).toBe("left");
    expect(
      await output(sandbox, "touch /tmp/go; until [ -e /tmp/gone ]; do sleep 0.05; done"),
    ).toBe("");
  });

  it.each(["pkill node", "kill -9 -1", "kill 0", "kill -9 0", "kill -9 1", "pkill -9 berth"])(
    "of other commands outlive `%s`",
    async (massacre) => {
      const execId = await launch(
        sandbox,
        "echo waiting; until rm /tmp/done 2>&-; do sleep 0.05; done; echo fine",
      );
      await run(sandbox, massacre);
      await output(sandbox, "touch /tmp/done");
      expect(await run(sandbox, "", { execId })).toMatchObject({
        stdout: "waiting\nfine\n",
        exitCode: 0,
      });
    },
  );

  it("that lose their shell still give a result, and the next command runs", async () => {
    const orphan = await run(sandbox, "kill -9 $PPID; sleep 0.2; echo late; exit 7");
    expect(orphan).toMatchObject({ stdout: "late\n", exitCode: 7 });
    for (const [signal, exitCode] of [
      ["TERM", 143],
      ["KILL", 137],
    ]) {
      const killer = `kill -${signal} $(grep -lx bash /proc/[0-9]*/comm | cut -d/ -f3 | grep -vx $$) $$`;
      expect((await run(sandbox, killer)).exitCode).toBe(exitCode);
      expect(await output(sandbox, "echo next")).toBe("next");
    }
  });
});

describe("an execId", () => {
  it("runs its command once, however many ask", async () => {
    const command = "echo x >> /tmp/once; sleep 0.2; cat /tmp/once";
    const ask = () => run(sandbox, command, { execId: "../any text 😀" });
    const results = [...(await Promise.all([ask(), ask(), ask()])), await ask()];
    expect(results.map(({ stdout }) => stdout)).toEqual(Array(4).fill("x\n"));
  });

  it("goes on when its listener aborts", async () => {
    const command = { command: "sleep 1; echo end", execId: "aborted", timeoutMs: 50_000 };
    await expect(collect(sandbox.exec(command, AbortSignal.timeout(300)))).rejects.toThrow(/abort/);
    expect((await run(sandbox, "", { execId: "aborted" })).stdout).toBe("end\n");
  });

  it("replays the head and tail of a long output, and counts the gap", async () => {
    const { stdout: whole } = await run(sandbox, "seq 1000000", { execId: "long" });
    const events = await collect(start(sandbox, "", { execId: "long" }));
    const at = events.findIndex(({ type }) => type === "gap");
    const [head = "", tail = ""] = [events.slice(0, at), events.slice(at)].map((part) =>
      part.map((event) => ("data" in event ? event.data : "")).join(""),
    );
    expect([head.length, tail.length]).toEqual([512 * 1024, 1024 * 1024]);
    expect(whole.startsWith(head) && whole.endsWith(tail)).toBe(true);
    expect(events[at]).toEqual({
      type: "gap",
      stream: "stdout",
      bytes: whole.length - head.length - tail.length,
    });
  });

  it("is lost, and not run again, once the journal has dropped its result", async () => {
    await run(sandbox, "echo x >> /tmp/dropped", { execId: "dropped" });
    for (let count = 0; count < 12; count++) {
      await collect(start(sandbox, "head -c 2000000 /dev/zero; head -c 2000000 /dev/zero >&2"));
    }
    await expect(
      run(sandbox, "echo x >> /tmp/dropped", { execId: "dropped" }),
    ).rejects.toMatchObject({ code: "exec-lost" });
    expect(await output(sandbox, "cat /tmp/dropped")).toBe("x");
  });
});

describe("the machine inside", () => {
  it("has the tools that builds need", async () => {
    expect(await output(sandbox, "node -v")).toBe(process.version);
    const tools = `npm -v; npx -v; corepack -v; tar --version; python3 -c 'import ssl'; awk 'BEGIN {}'
      echo 'int main() { return 0; }' | cc -x c - -o /tmp/built; /tmp/built
      test -f "$npm_config_nodedir/include/node/node.h"
      git init -q /tmp/repository; git -C /tmp/repository commit -q --allow-empty -m first
      ls -l /bin /etc/alternatives`;
    expect(await run(sandbox, `set -e; ${tools}`)).toMatchObject({ stderr: "", exitCode: 0 });
    expect(await output(sandbox, "echo $PATH")).toMatch(/^\/workspace\/\.git\/berth\/bin:/);
  });

  it("has localhost, Unix sockets and FIFOs", async () => {
    const script = `
      const http = require("node:http");
      for (const place of [{ host: "localhost", port: 4000 }, { path: "/tmp/s" }, { path: "/workspace/s" }]) {
        const server = http.createServer((_, response) => response.end("hi ")).listen(place, () =>
          http.get({ ...place, path: "/", socketPath: place.path, agent: false }, (response) =>
            response.on("data", (data) => process.stdout.write(data)).on("end", () => server.close())));
      }`;
    const fifos = "for f in /tmp/f /workspace/f; do mkfifo $f; echo -n fifo > $f & cat $f; done";
    expect(await output(sandbox, `node -e '${script}'; ${fifos}`)).toBe("hi hi hi fifofifo");
  });
});
