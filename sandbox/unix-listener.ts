import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmod, open, rename } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";

/** A guest cannot make the server hold more than this on one socket. */
const maxConnections = 1024;

/**
 * Listens on a socket in a private folder, and answers a function that stops listening.
 *
 * It binds through a descriptor, since `sun_path` holds 108 bytes, and under a passing name that
 * it then renames. So the socket's name never goes missing, which gVisor would remember, and an
 * old generation that closes does not unlink its successor's socket.
 */
export async function listenInFolder(
  folder: string,
  name: string,
  onConnection: (socket: Socket) => void,
  { allowHalfOpen = false } = {},
): Promise<() => void> {
  const server = createServer({ allowHalfOpen }, (socket) => {
    onConnection(socket.on("error", () => {}));
  });
  server.maxConnections = maxConnections;
  const draft = randomUUID();
  const handle = await open(folder);
  try {
    await once(server.listen(`/proc/self/fd/${handle.fd}/${draft}`), "listening");
    await chmod(join(folder, draft), 0o666);
    await rename(join(folder, draft), join(folder, name));
  } catch (error) {
    server.close();
    throw error;
  } finally {
    await handle.close();
  }
  server.on("error", () => {});
  return () => void server.close();
}
