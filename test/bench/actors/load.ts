import { connect } from "node:net";
import { percentile } from "../measure.ts";

export const connections = 64;
export const activeActors = 256;
/** Long enough for V8 to compile the hot paths, and for the rate to level off. */
export const warmUpMs = 5000;

export interface Load {
  port: number;
  seconds: number;
  /** The text of the nth request. */
  request(n: number): string;
}

export function post(path: string, body: unknown, token?: string) {
  const json = JSON.stringify(body);
  const headers = [
    `POST ${path} HTTP/1.1`,
    "Host: 127.0.0.1",
    ...(token ? [`Authorization: Bearer ${token}`] : []),
    "Content-Type: application/json",
    `Content-Length: ${Buffer.byteLength(json)}`,
  ];
  return `${headers.join("\r\n")}\r\n\r\n${json}`;
}

/**
 * Keeps one request in flight on each connection, and records every latency after the warm-up.
 * `acknowledged` includes the warm-up. Any answer but 200 fails the run.
 */
export async function runLoad({ port, seconds, request }: Load) {
  const from = performance.now() + warmUpMs;
  const to = from + seconds * 1000;
  const latencies: number[] = [];
  let sent = 0;
  let answeredInTime = 0;

  const drive = () => {
    let sentAt = 0;
    return converse(port, () => {
      const now = performance.now();
      if (sentAt && now >= from) latencies.push(now - sentAt);
      if (now >= to) return undefined;
      if (now >= from) answeredInTime++;
      sentAt = now;
      return request(sent++);
    });
  };
  await Promise.all(Array.from({ length: connections }, drive));
  return {
    acknowledged: sent,
    perSecond: answeredInTime / seconds,
    p99Ms: percentile(latencies, 0.99),
  };
}

export type Figures = Awaited<ReturnType<typeof runLoad>>;

/**
 * Sends what `next` gives, each time after the last answer. It uses a bare socket, since the
 * generator shares its cores with the server, and an HTTP client costs as much as the server does.
 */
function converse(port: number, next: () => string | undefined) {
  return new Promise<void>((resolve, reject) => {
    const buffer = Buffer.alloc(16_384);
    let received = "";
    const send = () => {
      received = "";
      const request = next();
      if (request) return void socket.write(request);
      socket.destroy();
      resolve();
    };
    const callback = (size: number) => {
      received += buffer.toString("latin1", 0, size);
      const bodyAt = received.indexOf("\r\n\r\n") + 4;
      if (bodyAt < 4) return true;
      const length = Number(/content-length: (\d+)/i.exec(received)?.[1]);
      if (received.length < bodyAt + length) return true;
      if (received.startsWith("HTTP/1.1 200") && length >= 0) send();
      else socket.destroy(new Error(`Expected 200 with a Content-Length, and got:\n${received}`));
      return true;
    };
    const socket = connect({ port, host: "127.0.0.1", noDelay: true, onread: { buffer, callback } })
      .once("connect", send)
      .once("error", reject)
      .once("end", () => reject(new Error("The server closed a connection.")))
      .setTimeout(60_000, () => socket.destroy(new Error("No answer came within a minute.")));
  });
}
