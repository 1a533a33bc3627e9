import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { createClient } from "berth-runtime/client";
import { scratch } from "./repository.ts";

export const bin = fileURLToPath(new URL("../../dist/ui/cli/main.js", import.meta.url));

export const tokens = {
  admin: "test-admin-token",
  operator: "test-operator-token",
  read: "test-read-token",
  drain: "test-drain-token",
};

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Polls until `probe` gives something truthy. */
export async function until<Value>(probe: () => Value | Promise<Value>, timeoutMs = 120_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(20)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`Still not true after ${timeoutMs} ms: ${probe}`);
}

/** The processes that name a folder in their command line or their mounts. */
export function processesUsing(folder: string) {
  return readdirSync("/proc")
    .filter((pid) => /^\d+$/.test(pid))
    .flatMap((pid) => {
      try {
        const command = readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ");
        const mounts = readFileSync(`/proc/${pid}/mountinfo`, "utf8");
        return (command + mounts).includes(folder) ? [`${pid} ${command}`] : [];
      } catch {
        return [];
      }
    });
}

/** A real `berth serve` in a process of its own. Call `stop` at the end. */
export async function startBerth({
  data = scratch("data"),
  env = {},
  command = ["node", bin],
} = {}) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const client = createClient({ url, token: tokens.admin });
  const environment = {
    ...process.env,
    XDG_CONFIG_HOME: scratch("config"),
    BERTH_DATA: data,
    BERTH_SPARES: "1",
    BERTH_RESIDENT_CAP: "100",
    BERTH_ADMIN_TOKEN: tokens.admin,
    BERTH_OPERATOR_TOKEN: tokens.operator,
    BERTH_READ_TOKEN: tokens.read,
    BERTH_DRAIN_TOKEN: tokens.drain,
    ...env,
  };
  const [program, ...leading] = command;
  const launch = (args: string[]) => spawn(program, [...leading, ...args], { env: environment });
  let server: ReturnType<typeof launch>;
  let exited: Promise<unknown>;
  let log = "";

  const berth = {
    data,
    url,
    client,
    env: environment,
    log: () => log,
    pid: () => server.pid as number,

    /** Starts a generation on the same folder and port. */
    async start() {
      server = launch(["serve", "--port", String(port)]);
      exited = once(server, "exit");
      for (const output of [server.stdout, server.stderr]) {
        output.on("data", (chunk) => {
          log = (log + chunk).slice(-100_000);
        });
      }
      await until(() => {
        if (server.exitCode !== null) throw new Error(`berth serve exited:\n${log}`);
        return client.healthz({}).catch(() => false);
      });
    },

    async kill(signal: NodeJS.Signals = "SIGKILL") {
      server.kill(signal);
      await exited;
    },

    async cli(...args: string[]) {
      const child = launch(args);
      child.stdin.end();
      const [stdout, stderr, [exitCode]] = await Promise.all([
        text(child.stdout),
        text(child.stderr),
        once(child, "close"),
      ]);
      return { stdout, stderr, exitCode };
    },

    async stop() {
      const { exitCode, stderr } = await berth.cli("stop");
      if (exitCode !== 0) throw new Error(`berth stop failed:\n${stderr}`);
      await exited;
    },

    /** A plain HTTP call: a POST if there is a body. */
    async call(path: string, body?: unknown, token: string | null = tokens.admin) {
      const response = await fetch(url + path, {
        method: body === undefined ? "GET" : "POST",
        headers: token === null ? {} : { authorization: `Bearer ${token}` },
        body: typeof body === "string" ? body : JSON.stringify(body),
      });
      const isJson = response.headers.get("content-type")?.startsWith("application/json");
      return { status: response.status, body: await (isJson ? response.json() : response.text()) };
    },

    /** The status, once the repository is warm or down. */
    async settled(resource: string) {
      for await (const _ of client.progress({ resource }));
      return client.status({ resource });
    },

    /** Onboards a repository, and returns its resource once it is warm. */
    async onboard(path: string, options = {}) {
      const resource = `repo:test/${path.split("/").at(-1)}`.toLowerCase();
      await client.onboard({ resource, url: path, ...options });
      const { state, reason, resource: name } = await berth.settled(options.resource ?? resource);
      if (state !== "warm") throw new Error(`${name} is ${state}: ${reason}`);
      return name;
    },

    thread(resource: string, threadKey = `test:${crypto.randomUUID()}`) {
      const call = { resource, threadKey };
      const exec = (command: string, options = {}) => client.exec({ ...call, command, ...options });
      return {
        ...call,
        call,
        exec,
        attach: (options = { refHint: "main" }) => client.attach({ ...call, ...options }),
        detach: (options = {}) => client.detach({ ...call, ...options }),
        read: (path: string, options = {}) => client.read({ ...call, path, ...options }),
        write: (path: string, content: string, options = {}) =>
          client.write({ ...call, path, content, ...options }),
        /** The output of a script that must succeed. */
        async sh(script: string) {
          const { stdout, stderr, exitCode } = await exec(`set -e\n${script}`);
          if (exitCode !== 0) throw new Error(`exit ${exitCode}: ${script}\n${stdout}${stderr}`);
          return stdout.trimEnd();
        },
      };
    },

    /** A new thread, attached to `main`. */
    async attached(resource: string) {
      const thread = berth.thread(resource);
      await thread.attach();
      return thread;
    },
  };
  await berth.start();
  return berth;
}

export type Berth = Awaited<ReturnType<typeof startBerth>>;
