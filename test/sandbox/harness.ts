import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync } from "node:fs";
import type { AddressInfo, Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import {
  type Command,
  type CommandEvent,
  openSandboxes,
  type Sandbox,
  type Sandboxes,
  stopAllSandboxes,
} from "#berth/sandbox/index";

export const isRoot = process.geteuid?.() === 0;

/** A data folder as awkward as they come: private, long, and with what mount options trip on. */
export function useDataFolder() {
  const top = mkdtempSync(join(tmpdir(), "berth-sandbox-"));
  const data = join(top, `a b,c:d'e\\f-${"long".repeat(30)}`);
  mkdirSync(data, { mode: 0o700 });
  const folder = join(data, "sandboxes");
  afterAll(async () => {
    await stopAllSandboxes({ folder });
    execFileSync("sh", ["-c", 'chmod -R u+rwX "$0" && rm -rf "$0"', top]);
  });
  return { top, data, folder, newPath: () => join(data, randomUUID()) };
}

export function useSandboxes(
  env: () => NodeJS.ProcessEnv | Promise<NodeJS.ProcessEnv> = () => process.env,
  limits = {},
) {
  const host = { ...useDataFolder(), sandboxes: undefined as unknown as Sandboxes };
  beforeAll(async () => {
    host.sandboxes = await openSandboxes({ folder: host.folder, env: await env(), limits });
  });
  afterAll(() => host.sandboxes.close());
  return host;
}

export function start(sandbox: Sandbox, command: string, options: Partial<Command> = {}) {
  return sandbox.exec({ command, execId: randomUUID(), timeoutMs: 50_000, ...options });
}

export async function collect(events: AsyncIterable<CommandEvent>) {
  const all = [];
  for await (const event of events) all.push(event);
  return all;
}

export async function run(sandbox: Sandbox, command: string, options: Partial<Command> = {}) {
  const events = await collect(start(sandbox, command, options));
  const text = (stream: string) =>
    Buffer.concat(
      events.flatMap((event) => (event.type === stream && "data" in event ? [event.data] : [])),
    ).toString();
  const { exitCode, timedOut } = events.at(-1) as Extract<CommandEvent, { type: "exit" }>;
  return { stdout: text("stdout"), stderr: text("stderr"), exitCode, timedOut };
}

/** The trimmed output of a command that must succeed. */
export async function output(sandbox: Sandbox, command: string) {
  const { stdout, stderr, exitCode } = await run(sandbox, `set -e; ${command}`);
  if (exitCode !== 0) throw new Error(`Exit ${exitCode} from ${command}\n${stdout}${stderr}`);
  return stdout.trim();
}

/** Starts a command, and leaves it running once it has printed something. */
export async function launch(sandbox: Sandbox, command: string, execId = randomUUID() as string) {
  for await (const _ of start(sandbox, command, { execId })) break;
  return execId;
}

/** The processes whose command line or mounts name a folder. */
export function processesIn(folder: string) {
  const read = (pid: string, file: string) => {
    try {
      return readFileSync(`/proc/${pid}/${file}`, "utf8");
    } catch {
      return "";
    }
  };
  return readdirSync("/proc")
    .filter(
      (pid) => Number(pid) && (read(pid, "cmdline") + read(pid, "mountinfo")).includes(folder),
    )
    .map(Number);
}

export async function listen(server: Server) {
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return (server.address() as AddressInfo).port;
}
