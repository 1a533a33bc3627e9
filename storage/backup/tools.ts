import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { BerthError } from "../../actors/error.ts";

/** How a server with sandboxes runs. It decides who owns a guest's files, and how layers are marked. */
export type Mode = "root" | "rootless";

export const ownMode: Mode = process.geteuid?.() === 0 ? "root" : "rootless";

export interface ToolOptions {
  cwd: string;
  /** Given where the tool meets a guest's files. */
  mode?: Mode;
  signal?: AbortSignal;
  /** The highest exit code that is no failure. */
  tolerated?: number;
}

const keptErrorCharacters = 1000;

/** Starts a system program, which dies with this process. */
export function startTool(
  command: string[],
  { cwd, mode, signal, tolerated = 0 }: ToolOptions,
): { child: ChildProcessWithoutNullStreams; ended: Promise<void> } {
  signal?.throwIfAborted();
  // In a user namespace, an ordinary user can read those of their files that have mode 000.
  const asOwner = mode === "rootless" ? ["unshare", "--map-root-user"] : [];
  const child = spawn("setpriv", ["--pdeathsig", "KILL", ...asOwner, ...command], {
    cwd,
    env: { PATH: process.env.PATH, LC_ALL: "C" },
  });
  const kill = (): void => void child.kill("SIGKILL");
  signal?.addEventListener("abort", kill);
  let complaint = "";
  child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
    complaint = (complaint + chunk).slice(-keptErrorCharacters);
  });
  const ended = once(child, "close")
    .then(([code]) => {
      signal?.throwIfAborted();
      if (code !== null && code <= tolerated) return;
      throw new BerthError("tool-failed", lastWords(complaint) || `${command[0]} was killed`);
    })
    .finally(() => signal?.removeEventListener("abort", kill));
  return { child, ended };
}

/** Tar ends with a line that says only that it has failed. */
function lastWords(complaint: string): string {
  return complaint.trim().split("\n").slice(-2).join("; ");
}

export async function runTool(
  command: string[],
  options: ToolOptions & { input?: Buffer },
): Promise<string> {
  const { child, ended } = startTool(command, options);
  // A tool that exits without reading its input says why in its exit code.
  child.stdin.on("error", () => {}).end(options.input);
  const [output] = await Promise.all([text(child.stdout), ended]);
  return output;
}
