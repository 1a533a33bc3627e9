// `npm run demo [-- <repo> [options of berth repo onboard]]`
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { BerthError } from "../actors/error.ts";
import { maxExecTimeoutMs } from "../http/contract/limits.ts";
import { Berth, type ExecResult, type Output } from "../http/sdk/index.ts";
import { exitCodeFor, note } from "../ui/cli/terminal/output.ts";
import { elapsedSince, whileWaiting } from "../ui/cli/terminal/progress.ts";
import { table } from "../ui/cli/terminal/table.ts";

const threadCount = 4;
const shownLines = 15;

const cli = fileURLToPath(new URL("../dist/ui/cli/main.js", import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), "berth-demo-"));
const token = randomUUID();
const children: ChildProcess[] = [];

const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  process.on(signal, () => interruption.abort(signal));
}
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

try {
  await demonstrate(process.argv.slice(2));
} catch (error) {
  const { aborted, reason } = interruption.signal;
  if (!aborted) note(`demo: ${(error as Error).message}`);
  process.exitCode = aborted ? exitCodeFor(reason) : 1;
} finally {
  await cleanUp();
}

async function demonstrate(onboardArguments: string[]): Promise<void> {
  const startMs = performance.now();
  const settings = ["--port=0", `--spares=${threadCount}`, "--log-level=error"];
  const { url } = await berth<{ url: string }>(["serve", ...settings]);
  console.log(`Started Berth in ${elapsedSince(startMs)}, with its data in ${scratch}`);

  const onboardMs = performance.now();
  const repo = onboardArguments.length > 0 ? onboardArguments : [exampleRepository()];
  const status = await berth<Output<"status">>(["repo", "onboard", ...repo]);
  console.log(`Onboarded ${status.resource} in ${elapsedSince(onboardMs)}. That happens once.\n`);

  const command = status.commands.test || "git log -1 --oneline";
  if (!status.commands.test) console.log("It has no test command. Name one with --test.");
  console.log(`Running \`${command}\` in ${threadCount} threads at once, each in its own sandbox`);
  const server = new Berth({ url, token });
  const threadsMs = performance.now();
  const running = Array.from({ length: threadCount }, (_, index) =>
    runThread(server, status.resource, `demo:${index + 1}`, command),
  );
  const runs = await whileWaiting("test", Promise.all(running));

  const shown = runs.find(({ exitCode }) => exitCode !== 0) ?? runs[0];
  const lines = `${shown?.stdout}${shown?.stderr}`.trimEnd().split("\n").slice(-shownLines);
  note(
    `\nThe end of ${shown?.threadKey}'s output:\n${lines.map((line) => `  ${line}`).join("\n")}\n`,
  );
  const rows = runs.map((run) => [run.threadKey, run.attach, run.command, run.exitCode]);
  console.log(table([["THREAD", "ATTACH", "COMMAND", "EXIT CODE"], ...rows]));
  console.log(`\nAll ${threadCount} threads took ${elapsedSince(threadsMs)}.`);
  if (shown?.exitCode !== 0) process.exitCode = 1;
}

async function runThread(
  server: Berth,
  resource: string,
  threadKey: string,
  command: string,
): Promise<ExecResult & { threadKey: string; attach: string; command: string }> {
  const { signal } = interruption;
  const attachMs = performance.now();
  const workspace = await server.attach(resource, { thread: threadKey, signal });
  const commandMs = performance.now();
  const result = await workspace.exec(command, { timeoutMs: maxExecTimeoutMs, signal });
  const attach = `${Math.round(commandMs - attachMs)} ms`;
  return { ...result, threadKey, attach, command: elapsedSince(commandMs) };
}

/** Starts a `berth` command, and resolves to its result as soon as that is printed. */
async function berth<Result>(args: string[]): Promise<Result> {
  const child = start(args);
  children.push(child);
  interruption.signal.throwIfAborted();
  const lines = createInterface({ input: child.stdout, signal: interruption.signal });
  for await (const line of lines) {
    const result = JSON.parse(line);
    if (!result.error) return result;
  }
  throw new BerthError("demo-failed", `\`berth ${args.join(" ")}\` failed.`);
}

/** In a process group of its own, so that Ctrl-C reaches only the demo, which then cleans up. */
function start(args: string[]): ChildProcess & { stdout: NodeJS.ReadableStream } {
  // Nothing of a Berth that the user already runs may be touched: not its Redis, not its folder.
  const isolation = { REDIS_URL: "", BERTH_REDIS_URL: "", BERTH_CONFIG: "/dev/null" };
  const access = { BERTH_HOST: "", BERTH_URL: "", BERTH_ADMIN_TOKEN: token, BERTH_TOKEN: token };
  return spawn(process.execPath, [cli, "--json", "--data", join(scratch, "data"), ...args], {
    cwd: process.env.INIT_CWD,
    env: { ...process.env, ...isolation, ...access },
    stdio: ["ignore", "pipe", "inherit"],
    detached: true,
  });
}

function exampleRepository(): string {
  const folder = join(scratch, "timesheet");
  cpSync(new URL("example", import.meta.url), folder, { recursive: true });
  const env = { PATH: process.env.PATH };
  const git = (...args: string[]) => execFileSync("git", args, { cwd: folder, env });
  git("init", "--quiet", "--initial-branch=main");
  git("add", ".");
  git("-c", "user.name=Demo", "-c", "user.email=demo@example.com", "commit", "-m", "Add up hours");
  return folder;
}

async function cleanUp(): Promise<void> {
  // A server that is still starting has no record yet by which `berth stop` could find it.
  for (const child of children.toReversed()) {
    if (child.kill()) await once(child, "exit");
  }
  const [exitCode] = await once(start(["stop"]), "exit");
  if (exitCode !== 0) {
    note(`demo: Run \`berth stop --data ${scratch}/data\`, then delete ${scratch}.`);
    process.exitCode = 1;
    return;
  }
  // Overlays and package managers leave folders that even their owner cannot enter or empty.
  execFileSync("chmod", ["-R", "u+rwX", scratch]);
  rmSync(scratch, { recursive: true });
  note("Stopped Berth and removed its data.");
}
