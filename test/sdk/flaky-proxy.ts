import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import type { AddressInfo } from "node:net";

/**
 * An HTTP proxy in front of one server, which spoils the calls that a test names. A fault is
 * `({ response, pass }) => void`, where `pass()` sends the call on and resolves to the answer.
 */
export async function flakyProxy(target: string) {
  const faults = [];
  const seen: string[] = [];
  let always: ((call) => unknown) | undefined;

  const server = createServer((request, response) => {
    const { method, url, headers } = request;
    const path = url.replace(/\?.*/, "");
    seen.push(path);
    const pass = async () => {
      const sent = request.pipe(forward(target + url, { method, headers, agent: false }));
      response.on("close", () => sent.destroy());
      const [answer] = await once(sent, "response");
      sent.on("error", () => {});
      return answer;
    };
    const index = faults.findIndex((each) => each.path === path);
    const fault = always ?? (index < 0 ? relay() : faults.splice(index, 1)[0].fault);
    (async () => fault({ response, pass }))().catch(() => response.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** The paths of the calls so far. */
    seen,
    /** The faults that no call has met yet. */
    unmet: () => faults.map(({ path }) => path),
    /** Spoils the next calls on a path, one fault each. */
    spoil: (path: string, ...next) => faults.push(...next.map((fault) => ({ path, fault }))),
    /** Spoils every call, or with no fault, stops that. */
    spoilAll(fault?) {
      always = fault;
    },
    close: () => server.close().closeAllConnections(),
  };
}

/** Hands on the answer, and cuts the connection after that many bytes of its body. */
export const relay =
  (limit = Infinity) =>
  async ({ response, pass }) => {
    const answer = await pass();
    response.writeHead(answer.statusCode, { "content-type": answer.headers["content-type"] ?? "" });
    let left = limit;
    for await (const chunk of answer) {
      await new Promise((sent) => response.write(chunk.subarray(0, left), sent));
      left -= chunk.length;
      if (left <= 0) return response.destroy();
    }
    response.end();
  };

/** The server never hears of the call. */
export const drop = ({ response }) => response.destroy();

/** The server does the call whole, and the caller never hears of it. */
export const swallow =
  (meanwhile = async () => {}) =>
  async ({ response, pass }) => {
    for await (const _ of await pass());
    await meanwhile();
    response.destroy();
  };

export const refuse =
  (status: number, code: string, details = {}) =>
  ({ response }) =>
    response
      .writeHead(status, { "content-type": "application/json" })
      .end(JSON.stringify({ error: `${code}: Not now.`, code, ...details }));

export const badGateway = ({ response }) => response.writeHead(502).end("<h1>Bad Gateway</h1>");
