import { randomBytes } from "node:crypto";
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BerthError } from "../../actors/error.ts";

/** How the CLI finds the server of a data folder. */
export interface ServerRecord {
  pid: number;
  /** Tells the server from a later process with its pid. */
  startTime: string | undefined;
  url: string;
  githubUrl: string;
}

const recordPath = (data: string) => join(data, "server.json");
const tokenPath = (data: string) => join(data, "admin-token");

export function recordServer(data: string, url: string, githubUrl: string): void {
  const { pid } = process;
  const record: ServerRecord = { pid, startTime: startTimeOf(pid), url, githubUrl };
  const draft = `${recordPath(data)}.new`;
  writeFileSync(draft, `${JSON.stringify(record)}\n`, { mode: 0o600 });
  renameSync(draft, recordPath(data));
}

/** Removes the record, unless a successor has already put its own there. */
export function forgetServer(data: string): void {
  const server = liveServer(data);
  if (!server || server.pid === process.pid) rmSync(recordPath(data), { force: true });
}

/** The folder's server, if that very process still runs. */
export function liveServer(data: string): ServerRecord | undefined {
  const text = readIfPresent(recordPath(data));
  try {
    const record: ServerRecord = JSON.parse(text ?? "");
    return isAlive(record) ? record : undefined;
  } catch {
    return undefined;
  }
}

export function isAlive({ pid, startTime }: ServerRecord): boolean {
  return startTime !== undefined && startTimeOf(pid) === startTime;
}

export function readAdminToken(data: string): string | undefined {
  return readIfPresent(tokenPath(data))?.trim();
}

/** The folder's admin token, made on first use. Of two first starts, both get the same one. */
export function ensureAdminToken(data: string): string {
  try {
    const fresh = `${randomBytes(32).toString("base64url")}\n`;
    writeFileSync(tokenPath(data), fresh, { mode: 0o600, flag: "wx", flush: true });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
  const token = readAdminToken(data);
  if (token) return token;
  throw new BerthError(
    "invalid-token",
    `${tokenPath(data)} is empty. Delete it to get a new token.`,
  );
}

/** The boot and the clock tick at which a running process started. See proc_pid_stat(5). */
function startTimeOf(pid: number): string | undefined {
  const stat = readIfPresent(`/proc/${pid}/stat`);
  if (!stat) return undefined;
  const fieldsAfterName = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const boot = readIfPresent("/proc/sys/kernel/random/boot_id")?.trim();
  return fieldsAfterName[0] === "Z" ? undefined : `${boot}/${fieldsAfterName[19]}`;
}

function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR" || code === "ESRCH") return undefined;
    throw new BerthError(
      "data-unusable",
      `${path} cannot be read (${code}). Run this as the user who runs the server.`,
      { cause },
    );
  }
}
