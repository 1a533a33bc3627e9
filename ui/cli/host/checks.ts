import { execFile } from "node:child_process";
import { constants, existsSync } from "node:fs";
import { access, statfs } from "node:fs/promises";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { Redis } from "ioredis";
import type { HostCheck } from "../../../sandbox/contract.ts";

const answerTimeoutMs = 5000;
/** BullMQ refuses anything older. */
const oldestRedis = "5.0";
/** A large repository's dependencies take about a gigabyte, and a refresh holds two copies. */
const freeBytes = { enough: 5 * 2 ** 30, least: 2 ** 29 };

export async function checkGit(): Promise<HostCheck> {
  const version = await versionOf("git");
  return version
    ? { name: "git", status: "ok", detail: `git ${version}` }
    : failed("git", "git is not on PATH", installFix("git"));
}

export async function checkRedis(redisUrl: string | undefined): Promise<HostCheck> {
  if (redisUrl) return checkRedisAt(redisUrl);
  const version = await versionOf("redis-server");
  if (version) return judgeRedis(version, "which Berth starts for itself");
  return failed(
    "Redis",
    "redis-server is not on PATH",
    `${installFix("redis-server")} Or set REDIS_URL.`,
  );
}

export async function checkDisk(data: string): Promise<HostCheck> {
  let folder = data;
  while (!existsSync(folder)) folder = dirname(folder);
  try {
    await access(`${folder}/.`, constants.W_OK);
  } catch {
    return failed(
      "disk",
      `${folder} is not a folder that you can write to`,
      "Name one with --data.",
    );
  }
  const { bavail, bsize } = await statfs(folder);
  const free = bavail * bsize;
  const detail = `${(free / 2 ** 30).toFixed(1)} GB free for ${data}`;
  if (free >= freeBytes.enough) return { name: "disk", status: "ok", detail };
  const fix = "Free some space, or name a folder on a larger disk with --data.";
  return { name: "disk", status: free >= freeBytes.least ? "warn" : "fail", detail, fix };
}

async function checkRedisAt(url: string): Promise<HostCheck> {
  const { host } = new URL(url);
  const redis = new Redis(url, {
    lazyConnect: true,
    retryStrategy: null,
    disconnectTimeout: 0,
    connectTimeout: answerTimeoutMs,
    commandTimeout: answerTimeoutMs,
  });
  // The event has the cause; the rejection only says that the connection closed.
  let cause: Error | undefined;
  redis.on("error", (error) => {
    cause ??= error;
  });
  try {
    await redis.connect();
    // INFO, since hosted servers often turn CONFIG off.
    const info = await redis.info();
    const fact = (name: string) => new RegExp(`^${name}:(\\S+)`, "m").exec(info)?.[1];
    const policy = fact("maxmemory_policy") ?? "noeviction";
    if (policy === "noeviction") return judgeRedis(fact("redis_version") ?? "0", `at ${host}`);
    return failed(
      "Redis",
      `${host} evicts keys (${policy}), which drops queued steps`,
      "Run `redis-cli config set maxmemory-policy noeviction`, and put that in its redis.conf.",
    );
  } catch (error) {
    return failed(
      "Redis",
      `${host} does not answer: ${(cause ?? (error as Error)).message}`,
      "Start it, correct REDIS_URL, or unset it to let Berth start its own.",
    );
  } finally {
    redis.disconnect();
  }
}

function judgeRedis(version: string, which: string): HostCheck {
  const detail = `Redis ${version}, ${which}`;
  return version.localeCompare(oldestRedis, "en", { numeric: true }) >= 0
    ? { name: "Redis", status: "ok", detail }
    : failed("Redis", `${detail}, is too old`, `Upgrade it to ${oldestRedis} or later.`);
}

async function versionOf(program: string): Promise<string | undefined> {
  const run = promisify(execFile)(program, ["--version"], { timeout: answerTimeoutMs });
  return run.then(
    ({ stdout }) => /\d+(\.\d+)+/.exec(stdout)?.[0],
    () => undefined,
  );
}

function installFix(name: string): string {
  return `Run \`npm run setup\`, or \`sudo apt-get install ${name}\`.`;
}

function failed(name: string, detail: string, fix: string): HostCheck {
  return { name, status: "fail", detail, fix };
}
