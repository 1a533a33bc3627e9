import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, open, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Log } from "../../actors/api.ts";
import { BerthError } from "../../actors/error.ts";

export interface PrivateRedis {
  socketPath: string;
  close(): Promise<void>;
}

const socketName = "redis.sock";
const restartDelayMs = 100;
const startTimeoutMs = 20_000;
const settings = {
  port: "0",
  unixsocket: socketName,
  unixsocketperm: "700",
  save: "",
  appendonly: "no",
  "maxmemory-policy": "noeviction",
};

/** Starts a Redis for this generation alone. The caller holds the data folder's lock. */
export async function startPrivateRedis(data: string, log: Log): Promise<PrivateRedis> {
  const folder = join(data, "redis");
  await mkdir(folder, { recursive: true, mode: 0o700 });
  // A socket's path holds 108 bytes. Redis binds a relative one, and clients go through this handle.
  const handle = await open(folder, "r");
  let child: ChildProcess | undefined;
  let restart: NodeJS.Timeout | undefined;
  let supervised = false;

  const launch = (): ChildProcess => {
    child = spawnRedis(folder).once("close", (code, signal) => {
      child = undefined;
      if (!supervised) return;
      log.warn({ code, signal }, "The private Redis ended. Starting another.");
      restart = setTimeout(launch, restartDelayMs);
    });
    return child;
  };
  const close = async (): Promise<void> => {
    supervised = false;
    clearTimeout(restart);
    if (child?.kill("SIGKILL")) await once(child, "close");
    await handle.close();
    await rm(folder, { recursive: true, force: true });
  };

  try {
    await ready(launch());
  } catch (error) {
    await close();
    throw error;
  }
  supervised = true;
  return { socketPath: `/proc/self/fd/${handle.fd}/${socketName}`, close };
}

function spawnRedis(folder: string): ChildProcess {
  // The kernel kills Redis with its parent. The test covers a parent that died before that was set.
  const script = `[ "$PPID" = ${process.pid} ] && exec redis-server "$@"`;
  const options = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, value]);
  const child = spawn(
    "setpriv",
    ["--pdeathsig", "KILL", "/bin/sh", "-c", script, "sh", ...options],
    {
      cwd: folder,
      env: { PATH: process.env.PATH },
      // Ctrl-C reaches the server alone, which still needs Redis while it closes.
      detached: true,
      stdio: ["ignore", "pipe", "pipe"],
    },
  );
  child.stdout.resume();
  child.stderr.resume();
  // A failure to spawn also closes the child, which is where it is handled.
  return child.on("error", () => {});
}

function ready(child: ChildProcess): Promise<void> {
  const timeout = setTimeout(() => child.kill("SIGKILL"), startTimeoutMs);
  return new Promise<void>((resolve, reject) => {
    let output = "";
    const read = (chunk: Buffer): void => {
      output = (output + chunk).slice(-1_000);
      if (/ready to accept connections/i.test(output)) resolve();
    };
    child.stdout?.on("data", read);
    child.stderr?.on("data", read);
    child.once("error", () => reject(missing("setpriv", "util-linux")));
    child.once("close", (code) => {
      const message = `The private Redis did not start. It said:\n${output.trim()}`;
      const isMissing = code === 127;
      reject(
        isMissing
          ? missing("redis-server", "redis-server")
          : new BerthError("redis-failed", message),
      );
    });
  }).finally(() => clearTimeout(timeout));
}

function missing(program: string, debianPackage: string): BerthError {
  return new BerthError(
    "redis-missing",
    `${program} is not on the PATH. Install it (apt-get install ${debianPackage}), or give the URL of a Redis.`,
  );
}
