import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import type { Answer } from "./agent-replies.ts";
import { encodeFrame } from "./guest/wire.ts";

/** Half of what the agent's socket takes, so that commands and file calls always get through. */
export const maxPortConnections = 512;

/** A connection to a port in a sandbox, over one of its agent's. When either side ends, both do. */
export function portConnection(socket: Socket, answers: AsyncIterator<Answer, void>): Duplex {
  const connection = new Duplex({
    allowHalfOpen: false,
    async read() {
      for (;;) {
        const { value } = await answers.next().catch(() => ({ value: undefined }));
        if (value?.type !== "data") return void connection.push(null);
        if (value.data.length > 0) return void connection.push(value.data);
      }
    },
    // A server may answer and hang up before it has read the request, and that answer must arrive.
    write: (chunk, _, done) => void socket.write(encodeFrame("data", chunk), () => done()),
    final(done) {
      socket.end();
      done();
    },
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });
  return connection;
}
