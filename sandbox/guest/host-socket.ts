import { connect, type Socket } from "node:net";
import { guestPaths } from "./layout.ts";

/** Quick enough for a hand-over, and slow enough for sandboxes that wait hours for a server. */
const retryMs = { first: 10, longest: 250 };

/** Connects to one of the host's sockets. While no server listens, waits for the next one. */
export async function dialHost(
  name: string,
  isWanted = (): boolean => true,
): Promise<Socket | undefined> {
  for (let waitMs = retryMs.first; isWanted(); waitMs = Math.min(waitMs * 2, retryMs.longest)) {
    const socket = connect(`${guestPaths.sockets}/${name}`);
    const connected = await new Promise<boolean>((resolve) => {
      socket.once("connect", () => resolve(true)).on("error", () => resolve(false));
    });
    if (connected) return socket;
    await new Promise((resolve) => setTimeout(resolve, waitMs));
  }
  return undefined;
}
