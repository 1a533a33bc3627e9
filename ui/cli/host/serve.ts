import { accessSync, chmodSync, constants, mkdirSync, readdirSync } from "node:fs";
import { BerthError } from "../../../actors/error.ts";
import type { Settings } from "../../../http/contract/settings.ts";
import { startServer } from "../../../http/server/index.ts";
import { ensureAdminToken, forgetServer, liveServer, recordServer } from "../local-server.ts";
import { strayVariables } from "../settings/variables.ts";
import { type OutputFlags, report } from "../terminal/output.ts";
import { createLog } from "./log.ts";

type Ending = "stop" | "handOver";

/** Runs the server until a signal ends it. */
export async function serve(settings: Settings, flags: OutputFlags): Promise<void> {
  const { data } = settings;
  // The server binds its port before it takes the folder's lock, and would blame the port.
  const rival = liveServer(data);
  if (rival) {
    throw new BerthError(
      "data-in-use",
      `${data} is in use by the Berth server at ${rival.url} (pid ${rival.pid}). End it with \`berth stop\`, or name another folder with --data.`,
    );
  }
  makeDataFolder(data);
  const adminToken = settings.adminToken ?? ensureAdminToken(data);
  const log = createLog(settings.logLevel, process.stderr.isTTY && !flags.json);
  process.on("uncaughtExceptionMonitor", (err) => log.fatal({ err }, "The server has crashed"));
  for (const { name, nearest } of strayVariables()) {
    log.warn(`${name} is not a setting, and is ignored. The nearest one is ${nearest}.`);
  }

  // Listening starts first, so that a signal during the start cannot leave half a server behind.
  const signalled = nextEnding();
  const server = await startServer({ ...settings, adminToken }, log);
  let ending: Ending = "handOver";
  try {
    recordServer(data, server.url, settings.githubUrl);
    report(
      flags,
      { url: server.url, pid: process.pid, data },
      `Berth is listening on ${server.url}, with its data in ${data}`,
    );
    ending = await signalled;
    log.info(ending === "stop" ? "Stopping" : "Handing over: sandboxes keep running");
  } finally {
    await server[ending]();
    forgetServer(data);
  }
}

/** The listeners stay, since `npm run` and terminals deliver one Ctrl-C more than once. */
function nextEnding(): Promise<Ending> {
  return new Promise((resolve) => {
    process.on("SIGINT", () => resolve("stop"));
    process.on("SIGTERM", () => resolve("handOver"));
    process.on("SIGHUP", () => resolve("handOver"));
  });
}

function makeDataFolder(data: string): void {
  try {
    mkdirSync(data, { recursive: true, mode: 0o700 });
    accessSync(data, constants.W_OK);
    // A folder that holds other things, such as /tmp, is not Berth's to close.
    if (readdirSync(data).length === 0) chmodSync(data, 0o700);
  } catch (cause) {
    throw new BerthError(
      "data-unusable",
      `${data} cannot be the data folder (${(cause as NodeJS.ErrnoException).code}). Name a folder of your own with --data.`,
      { cause },
    );
  }
}
