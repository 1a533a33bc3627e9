import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { BerthError } from "../../../actors/error.ts";
import type { Settings } from "../../../http/contract/settings.ts";
import { stopAllSandboxes } from "../../../sandbox/index.ts";
import { dataLayout } from "../../../storage/data-layout.ts";
import { forgetServer, isAlive, liveServer, type ServerRecord } from "../local-server.ts";
import { note, type OutputFlags, report } from "../terminal/output.ts";

/** A server loses nothing when it is killed, so a stuck one is not waited for long. */
const exitTimeoutMs = 30_000;
const pollMs = 20;

/** Ends a folder's server, and whatever a crash or a hand-over left running. True if one ran. */
export async function stopAll({ data, runsc }: Settings): Promise<boolean> {
  const server = liveServer(data);
  if (server) await end(server);
  if (existsSync(data)) {
    await stopAllSandboxes({ folder: dataLayout(data).sandboxes, runsc });
    forgetServer(data);
  }
  return server !== undefined;
}

export async function stop(settings: Settings, flags: OutputFlags): Promise<void> {
  const { data } = settings;
  const stopped = await stopAll(settings);
  report(
    flags,
    { stopped, data },
    stopped
      ? `Stopped the server of ${data} and its sandboxes.`
      : `No server was running for ${data}, and no sandbox is left.`,
  );
}

async function end(server: ServerRecord): Promise<void> {
  if (await endsOn("SIGINT", server)) return;
  note(`The server has not stopped in ${exitTimeoutMs / 1000} s. Killing it.`);
  if (await endsOn("SIGKILL", server)) return;
  throw new BerthError(
    "stop-failed",
    `The server (pid ${server.pid}) survives SIGKILL. Look for a hung disk or mount in \`dmesg\`.`,
  );
}

async function endsOn(signal: NodeJS.Signals, server: ServerRecord): Promise<boolean> {
  try {
    process.kill(server.pid, signal);
  } catch (error) {
    if (isAlive(server)) throw error;
  }
  const deadline = Date.now() + exitTimeoutMs;
  while (isAlive(server) && Date.now() < deadline) await sleep(pollMs);
  return !isAlive(server);
}
