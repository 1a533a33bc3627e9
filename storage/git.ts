import { spawn } from "node:child_process";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { BerthError } from "../actors/error.ts";

export interface GitOptions {
  input?: string;
  signal?: AbortSignal;
  onProgress?: (text: string) => void;
}

/** Enough of git's last words to explain a failure. */
const keptErrorCharacters = 2000;

/** These would point git at whatever repository the server was started from. */
const inheritedRepository =
  /^GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR|NAMESPACE)$/;

const settings = [
  // A thread's base commit must outlive a force-push, or its salvage could not be restored.
  "gc.pruneExpire=never",
  "gc.autoDetach=false",
  "core.fsync=committed,pack-metadata,reference",
].flatMap((setting) => ["-c", setting]);

/** Runs the host's git in a folder that no guest can write, and returns what it printed. */
export async function git(cwd: string, args: string[], options: GitOptions = {}): Promise<string> {
  const { input, signal, onProgress } = options;
  signal?.throwIfAborted();
  // It dies with the server. In a session of its own, ssh has no terminal to ask a question on.
  const child = spawn("setpriv", ["--pdeathsig", "TERM", "git", ...settings, ...args], {
    cwd,
    detached: true,
    env: environment(),
  });
  const end = (): void => {
    if (child.pid && child.exitCode === null && !child.signalCode) process.kill(-child.pid);
  };
  signal?.addEventListener("abort", end);
  let complaint = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    complaint = (complaint + text).slice(-keptErrorCharacters);
    onProgress?.(text);
  });
  // A git that exits without reading its input says why in its exit code.
  child.stdin.on("error", () => {}).end(input);
  try {
    const [output, [code]] = await Promise.all([buffer(child.stdout), once(child, "close")]);
    signal?.throwIfAborted();
    if (code !== 0) throw new BerthError("git-failed", withoutProgress(complaint));
    return output.toString();
  } finally {
    signal?.removeEventListener("abort", end);
  }
}

function environment(): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !inheritedRepository.test(name) && !name.startsWith("BERTH_"),
  );
  return {
    ...Object.fromEntries(inherited),
    GIT_ALLOW_PROTOCOL: "file:git:http:https:ssh",
    GIT_TERMINAL_PROMPT: "0",
    LC_ALL: "C",
  };
}

function withoutProgress(complaint: string): string {
  return complaint.replace(/^Cloning into .*\n|^.*\r(?!\n)/gm, "").trim();
}
