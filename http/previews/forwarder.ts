import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import type { AddressInfo } from "node:net";
import { BerthError } from "../../actors/error.ts";
import { relayHeader } from "./address.ts";
import { createRelayServer, refuse, relay } from "./relay.ts";

/**
 * Brings one preview of a remote server to this machine, and answers its origin here. It holds no
 * credential: the server judges each request as if the browser had come directly.
 */
export async function forwardPreview(berth: URL, hostname: string, port: number): Promise<string> {
  const { request: send } = berth.protocol === "https:" ? https : http;
  const ownName = `${hostname.split(".")[0]}.localhost`;
  const { server } = createRelayServer({ requestTimeout: 0 }, () => true, serve);
  await once(server.listen(port, "127.0.0.1"), "listening").catch(({ code }) => {
    const message = `Could not listen on port ${port} (${code}). Choose another with --listen.`;
    throw new BerthError("cannot-listen", message);
  });
  const { origin } = new URL(`http://${ownName}:${(server.address() as AddressInfo).port}`);

  function serve(request: http.IncomingMessage, response: http.ServerResponse): void {
    const { method, url = "", headers: { host = "" } = {} } = request;
    if (URL.parse(`http://${host}`)?.hostname !== ownName || !url.startsWith("/")) {
      refuse(response, 404, { code: "not-found", message: `The preview is at ${origin}.` });
      return;
    }
    const path = berth.pathname.replace(/\/$/, "") + url;
    const addressed = { host: berth.host, [relayHeader]: host };
    relay(request, response, {
      send: (headers) => send(berth, { method, path, headers: { ...headers, ...addressed } }),
    }).catch((error: Error) => {
      const message = `${berth.origin} did not answer (${error.message}).`;
      refuse(response, 502, { code: "unreachable", message });
    });
  }

  return origin;
}
