import { unescape as decode } from "node:querystring";
import { BerthError, toFailure } from "../../../actors/error.ts";
import { bindingId } from "../../../machines/binding/context.ts";
import { gitDoorHost } from "../../../workers/runner/in-guest/door-url.ts";
import { redact } from "../../../workers/secrets.ts";
import type { Settings } from "../../contract/settings.ts";
import { bearerOf, type Door, type Knock } from "../door.ts";
import { gitEnvironment } from "./environment.ts";
import type { Exchange } from "./exchange.ts";
import { advertiseFetch, serveFetch } from "./fetch.ts";
import { lfsType, serveBatch, serveObject, takeObject } from "./lfs.ts";
import { advertisePush, servePush } from "./push.ts";
import { Turnstile } from "./turnstile.ts";

type Route = (exchange: Exchange) => Promise<void>;

/** By method, and by what follows the repository's URL. */
const routes: Record<string, Route> = {
  "GET info/refs?service=git-upload-pack": advertiseFetch,
  "POST git-upload-pack": serveFetch,
  "GET info/refs?service=git-receive-pack": advertisePush,
  "POST git-receive-pack": servePush,
  "POST objects/batch": serveBatch,
};

const objectRoutes = { GET: serveObject, PUT: takeObject };

/** A long one would keep the patterns that read it busy. */
const address =
  /^\/(.{1,2048})\/(info\/refs|git-\w+-pack|objects\/(?:batch|([0-9a-f]{64})\/(\d{1,15})))$/s;

/** Git's smart HTTP and LFS for a thread: fetches from the mirror, and pushes to the forge. */
export function gitDoor(services: Exchange["services"], { maxPushMb }: Settings): Door {
  // Each request costs the host a git process.
  const requests = new Turnstile({ running: 4, waiting: 64 });
  const pushes = new Turnstile({ running: 1, waiting: 16 });

  async function serve({ request, response, url, admit }: Knock): Promise<void> {
    const gone = new AbortController();
    response.once("close", () => gone.abort());
    const readmit = () => admit(bearerOf(request));
    const { resource, threadKey } = (await readmit()).binding;
    const { route, written } = routeOf(request.method ?? "", url);
    const turnstile = route === servePush ? pushes : requests;
    await turnstile.run(bindingId(resource, threadKey), async () => {
      gone.signal.throwIfAborted();
      const visitor = await readmit();
      const { repository } = visitor.workspace;
      const mirror = services.runner.repositories.mirror(resource).expect(repository.url);
      const call = { request, response, written, signal: gone.signal, readmit };
      await route({ ...call, ...visitor, services, repository, mirror, maxPushMb });
    });
  }

  return {
    host: gitDoorHost,
    environment: gitEnvironment,
    serve: (knock) => serve(knock).catch((error) => explain(knock, error)),
  };
}

function routeOf(method: string, { pathname, search }: URL): { route: Route; written: string } {
  const [, encoded = "", action, oid, size] = pathname.match(address) ?? [];
  const forObject = oid && (method === "GET" || method === "PUT") && objectRoutes[method];
  const route: Route | undefined = forObject
    ? (exchange) => forObject(exchange, { oid, size: Number(size) })
    : routes[`${method} ${action}${search}`];
  if (route) return { route, written: decode(encoded).replace(/\/+$/, "") };
  const message = "The git door serves fetches, pushes and LFS objects, over git's smart HTTP.";
  throw new BerthError("not-found", message);
}

/** Git prints a plain-text body, and git-lfs a JSON one. A 401 would make both ask for a password. */
function explain({ request, response, url }: Knock, error: unknown): void {
  if (response.headersSent) return void response.destroy();
  const { code, message } = toFailure(error);
  const text = redact(`Berth: ${message}`);
  const status =
    code === "not-found" ? 404 : /-failed$|-stalled$|^internal$/.test(code) ? 502 : 403;
  const isLfs = url.pathname.includes("/objects/") || request.headers.accept?.includes(lfsType);
  response.writeHead(status, { "content-type": isLfs ? lfsType : "text/plain; charset=utf-8" });
  response.end(isLfs ? JSON.stringify({ message: text }) : `${text}\n`);
  request.resume();
}
