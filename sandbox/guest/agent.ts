/**
 * The guest agent: runs commands and file calls for whichever server is listening. Its arguments
 * are the loopback targets of the egress bridge.
 */
// `net` would load it at the first `listen`, too late for the snapshot.
import "node:dns";
import type { Socket } from "node:net";
import { setFlagsFromString, startupSnapshot } from "node:v8";
import { toFailure } from "../../actors/error.ts";
import { endBackgroundCommands, serveCommand } from "./commands.ts";
import { bridgeEgress, bridgeLoopback } from "./egress-bridge.ts";
import { answerQuery, writeFile } from "./files.ts";
import { dialHost } from "./host-socket.ts";
import { sandboxUserId, socketNames } from "./layout.ts";
import { enforce, startLimitGuard } from "./limit-guard.ts";
import { connectPort } from "./ports.ts";
import { startShellPool } from "./shell-pool.ts";
import { encodeMessage, type Frame, type Request, readFrames } from "./wire.ts";

/** Connections that wait at the host, so that a call never pays for one. */
const idleConnectionCount = 2;

async function serve(
  request: Request,
  host: Socket,
  frames: AsyncIterator<Frame, void>,
): Promise<void> {
  const done = (count = 0): void => void host.end(encodeMessage({ type: "done", count }));
  switch (request.op) {
    case "enforce":
      return done(await enforce(request.limit));
    case "files":
      return done(await answerQuery(request.query, host, frames));
    case "write":
      return done(await writeFile(request.write, host, frames));
    case "connect":
      return connectPort(request.port, host, frames);
    case "bridge":
      await bridgeLoopback(request.targets);
      return done();
    case "stop":
      await endBackgroundCommands();
      return process.exit();
    default:
      return serveCommand(request, host);
  }
}

/** Keeps one connection waiting at the host, and replaces it when it is used or lost. */
async function offerConnections(): Promise<never> {
  for (;;) {
    const host = (await dialHost(socketNames.agent)) as Socket;
    const frames = readFrames(host);
    const first = await frames.next().catch(() => undefined);
    if (first?.value) answer(JSON.parse(first.value.payload.toString()), host, frames);
    await new Promise((resolve) => setImmediate(resolve));
  }
}

async function answer(
  request: Request,
  host: Socket,
  frames: AsyncGenerator<Frame, void>,
): Promise<void> {
  try {
    await serve(request, host, frames);
  } catch (error) {
    host.end(encodeMessage({ type: "error", ...toFailure(error) }));
  }
  try {
    // Reading on is how the host's hang-up is noticed.
    for await (const _ of frames);
  } catch {
    host.destroy();
  }
}

function main(): void {
  // Set-up tries whether a new snapshot loads.
  if (process.argv.includes("load")) return;
  process.title = "berth-agent";
  // Files are touched as the commands' user, but the real uid stays root, which they cannot signal.
  // Root's group opens the service folder.
  process.setgroups?.([0]);
  process.setegid?.(sandboxUserId);
  process.seteuid?.(sandboxUserId);

  startShellPool();
  startLimitGuard();
  bridgeEgress(process.argv.filter((argument) => /:\d+$/.test(argument)));
  for (let count = 0; count < idleConnectionCount; count++) offerConnections();
}

if (startupSnapshot.isBuildingSnapshot()) {
  // It is built with `--no-lazy`, and loads only under the flags that it ends with.
  setFlagsFromString("--lazy");
  startupSnapshot.setDeserializeMainFunction(main);
} else {
  main();
}
