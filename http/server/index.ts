import { once } from "node:events";
import type { IncomingMessage, RequestListener, Server } from "node:http";
import type { AddressInfo } from "node:net";
import { setFlagsFromString } from "node:v8";
import { getRequestListener } from "@hono/node-server";
import type { Logger } from "pino";
import { BerthError } from "../../actors/error.ts";
import { type DoorRequest, stopAllSandboxes } from "../../sandbox/index.ts";
import { dataLayout } from "../../storage/data-layout.ts";
import { openServices } from "../../workers/services.ts";
import type { Settings } from "../contract/settings.ts";
import { type Doors, openDoors } from "../doors/index.ts";
import { isForPreview, Previews } from "../previews/index.ts";
import { createRelayServer } from "../previews/relay.ts";
import { createApp } from "./app.ts";
import { bodyOf } from "./errors.ts";

export interface RunningServer {
  url: string;
  /** Ends this generation. Sandboxes and their commands run on, for the next one. */
  handOver(): Promise<void>;
  /** Ends this generation and every sandbox. Workspaces stay on disk. */
  stop(): Promise<void>;
}

/** Lets short calls finish. A long one is cut, and its caller joins it again by its `execId`. */
const closingGraceMs = 1000;

/** Longer than clients and proxies keep an idle connection, so that it is they who close it. */
const keepAliveTimeout = 75_000;

/** Room for a large upload on a slow line. Node would end each request after five minutes. */
const requestTimeout = 6 * 60 * 60_000;

/** The composition root. If it fails, it leaves nothing running. */
export async function startServer(settings: Settings, log: Logger): Promise<RunningServer> {
  // By default a heap may grow to four times its live data, which here is mostly loaded code.
  setFlagsFromString("--heap-growing-percent=30");
  let answer: (request: Request, env: object) => Response | Promise<Response> = notReady;
  let previews: Previews | undefined;
  const api = getRequestListener((request, env) => answer(request, env));
  const serve: RequestListener = (request, response) =>
    previews && isForPreview(request) ? previews.serve(request, response) : api(request, response);
  const wants = (request: IncomingMessage): boolean => !!previews && isForPreview(request);
  const { server, endWebSockets } = createRelayServer(
    { keepAliveTimeout, requestTimeout },
    wants,
    serve,
  );
  // The port comes first: nothing has been started yet if it is taken.
  const url = await listen(server, settings);
  // An adopted sandbox may knock before the doors are open, and then waits.
  const serveDoor = async (request: DoorRequest): Promise<void> => (await doorsOpen).serve(request);
  const opening = openServices({ ...settings, log, serveDoor });
  const doorsOpen: Promise<Doors> = opening.then((services) =>
    openDoors(services, settings).catch(async (error) => {
      await services.close();
      throw error;
    }),
  );
  const [services, doors] = await Promise.all([opening, doorsOpen]).catch((error) => {
    server.close().closeAllConnections();
    throw error;
  });
  previews = new Previews(services, settings, url, doors.key);
  answer = createApp({ ...services, doors, previews }, settings, log).fetch;

  async function handOver(): Promise<void> {
    answer = notReady;
    previews = undefined;
    endWebSockets();
    const cut = setTimeout(() => server.closeAllConnections(), closingGraceMs);
    await once(server.close(), "close");
    clearTimeout(cut);
    await services.close();
  }

  async function stop(): Promise<void> {
    await handOver();
    await stopAllSandboxes({ folder: dataLayout(settings.data).sandboxes, runsc: settings.runsc });
  }

  return { url, handOver, stop };
}

function notReady(): Response {
  const message = "The server is starting or stopping. Try again in a moment.";
  const headers = { "Retry-After": "1", Connection: "close" };
  return Response.json(bodyOf({ code: "not-ready", message }), { status: 503, headers });
}

async function listen(server: Server, { host, port }: Settings): Promise<string> {
  try {
    await once(server.listen(port, host), "listening");
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "EADDRINUSE") {
      const advice = "Stop what listens there, or choose another with --port.";
      throw new BerthError("port-in-use", `Port ${port} on ${host} is taken. ${advice}`);
    }
    const problem = `Could not listen on ${host}, port ${port} (${message}).`;
    throw new BerthError("cannot-listen", `${problem} Check --host and --port.`);
  }
  const name = host.includes(":") ? `[${host}]` : host;
  return `http://${name}:${(server.address() as AddressInfo).port}`;
}
