import { connect, type Socket } from "node:net";
import { pipeline } from "node:stream";
import { BerthError } from "../../actors/error.ts";
import { isBridged } from "./egress-bridge.ts";
import { encodeFrame, encodeMessage, type Frame } from "./wire.ts";

/** A server that listens on `localhost` may have taken either. */
const loopbackAddresses = ["127.0.0.1", "::1"];

/** Joins the host to a server in the sandbox, until either hangs up. */
export async function connectPort(
  port: number,
  host: Socket,
  frames: AsyncIterator<Frame, void>,
): Promise<void> {
  const server = await dial(port);
  host.write(encodeMessage({ type: "accepted" }));
  pipeline(framed(server), host, () => server.destroy());
  try {
    for (let frame = await frames.next(); frame.value; frame = await frames.next()) {
      const { payload } = frame.value;
      await new Promise((resolve) => server.write(payload, resolve));
    }
  } finally {
    server.destroy();
  }
}

/** A server that resets its connection has ended it: what it sent before still counts. */
async function* framed(server: Socket): AsyncGenerator<Buffer, void> {
  try {
    for await (const chunk of server) yield encodeFrame("data", chunk);
  } catch {}
}

async function dial(port: number): Promise<Socket> {
  if (isBridged(port)) {
    throw new BerthError("port-closed", `Port ${port} leads out of the workspace. Name another.`);
  }
  for (const host of loopbackAddresses) {
    const server = connect({ host, port, noDelay: true });
    const isConnected = await new Promise<boolean>((resolve) => {
      server.once("connect", () => resolve(true)).on("error", () => resolve(false));
    });
    if (isConnected) return server;
  }
  const message = `Nothing listens on port ${port} in the workspace. Start its server, and try again.`;
  throw new BerthError("port-closed", message);
}
