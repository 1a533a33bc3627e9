import type { RequestListener } from "node:http";

const maxWaiting = 32;

/**
 * Serves a connection's requests in turn. Node hands over pipelined ones all at once, without bound,
 * and never tells their responses that the connection has closed.
 */
export function oneAtATime(serve: RequestListener): RequestListener {
  const waiting = new WeakMap<object, number>();
  return (request, response) => {
    if (response.socket) return serve(request, response);
    const { socket } = request;
    const count = (change: number): number => {
      const total = (waiting.get(socket) ?? 0) + change;
      waiting.set(socket, total);
      return total;
    };
    if (count(1) > maxWaiting) return void socket.destroy();
    response.once("socket", () => {
      count(-1);
      // Node is still in the middle of handing the socket over.
      setImmediate(() => socket.destroyed || serve(request, response));
    });
  };
}
