import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { Readable, type Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { BerthError } from "../actors/error.ts";

/** Variables to add to the server's own; an undefined one is taken away. */
export type GitEnvironment = Record<string, string | undefined>;

export interface GitOptions {
  input?: string | Buffer | Readable;
  /** Takes what git prints, as it comes, and is left open. The answer is then empty. */
  output?: Writable;
  /** For a git that reads what a guest made. */
  limits?: { memoryBytes: number; cpuSeconds: number };
  env?: GitEnvironment;
  /** `latin1` keeps file names that are not UTF-8. */
  encoding?: "utf8" | "latin1";
  signal?: AbortSignal;
  /** Ends a git that prints nothing for this long, with `git-stalled`. */
  stallMs?: number;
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
  // A pack costs one fsync, and can be rescued from a broken mirror in one call.
  "fetch.unpackLimit=1",
].flatMap((setting) => ["-c", setting]);

/** Runs the host's git in a folder that no guest can write, and returns what it printed. */
export async function git(cwd: string, args: string[], options: GitOptions = {}): Promise<string> {
  const { input = "", output, limits, signal, stallMs, onProgress } = options;
  signal?.throwIfAborted();
  const limited = limits
    ? ["prlimit", `--data=${limits.memoryBytes}`, `--cpu=${limits.cpuSeconds}`, "--core=0"]
    : [];
  // It dies with the server. In a session of its own, ssh has no terminal to ask a question on.
  const child = spawn("setpriv", ["--pdeathsig", "TERM", ...limited, "git", ...settings, ...args], {
    cwd,
    detached: true,
    env: { ...environment(cwd), ...options.env },
  });
  // Out of descriptors, it has no pipes, and its error would otherwise end the server.
  if (!child.pid) await once(child, "spawn");
  const end = (): void => {
    if (child.pid && child.exitCode === null && !child.signalCode) process.kill(-child.pid);
    // Nobody may be reading any more, and git has not ended until its output has.
    if (output) child.stdout.destroy();
  };
  signal?.addEventListener("abort", end);
  let isStalled = false;
  const stall = (): void => {
    isStalled = true;
    end();
  };
  const silence = stallMs === undefined ? undefined : setTimeout(stall, stallMs);
  let complaint = "";
  child.stdout.on("data", () => silence?.refresh());
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    silence?.refresh();
    complaint = withoutPassword(complaint + text, options).slice(-keptErrorCharacters);
    onProgress?.(withoutPassword(text, options));
  });
  // A git that exits without reading its input says why in its exit code.
  pipeline(input instanceof Readable ? input : [input], child.stdin).catch(() => {});
  try {
    if (output) child.stdout.pipe(output, { end: false });
    const printing = output ? Buffer.alloc(0) : buffer(child.stdout);
    const [printed, [code]] = await Promise.all([printing, once(child, "close")]);
    signal?.throwIfAborted();
    if (isStalled) throw new BerthError("git-stalled", `It was silent for ${stallMs} ms.`);
    if (code !== 0) throw new BerthError("git-failed", withoutProgress(complaint));
    return printed.toString(options.encoding);
  } finally {
    clearTimeout(silence);
    signal?.removeEventListener("abort", end);
  }
}

export function lines(text: string): string[] {
  return text.split("\n").slice(0, -1);
}

/** Lends a new folder under `scratch`. */
export async function inScratch<Result>(
  scratch: string,
  work: (folder: string) => Promise<Result>,
  prefix = "git-",
): Promise<Result> {
  const folder = await mkdtemp(join(scratch, prefix));
  try {
    return await work(folder);
  } finally {
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

function environment(cwd: string): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !inheritedRepository.test(name) && !name.startsWith("BERTH_"),
  );
  return {
    ...Object.fromEntries(inherited),
    GIT_ALLOW_PROTOCOL: "file:git:http:https:ssh",
    // In a broken mirror, git would otherwise work on a repository that holds the data folder.
    GIT_CEILING_DIRECTORIES: dirname(resolve(cwd)),
    GIT_TERMINAL_PROMPT: "0",
    LC_ALL: "C",
  };
}

/** Git prints what a server says, and a server may quote the login that it refuses. */
function withoutPassword(text: string, { env }: GitOptions): string {
  return env?.FORGE_PASSWORD ? text.replaceAll(env.FORGE_PASSWORD, "[redacted]") : text;
}

function withoutProgress(complaint: string): string {
  return complaint.replace(/^Cloning into .*\n|^.*\r(?!\n)/gm, "").trim();
}
