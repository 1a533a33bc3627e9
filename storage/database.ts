import { Worker } from "node:worker_threads";
import { BerthError, toFailure } from "../actors/error.ts";
import type { Database } from "./connection.ts";
import type { Reply, Request } from "./database-thread.ts";

export type { Database, Statement } from "./connection.ts";

/**
 * Takes the data folder's lock and opens its database, on a thread of its own: libSQL's calls are
 * synchronous, and the server must go on answering during an fsync.
 */
export async function openDatabase(data: string): Promise<Database> {
  const thread = new Worker(new URL("./database-thread.js", import.meta.url), {
    workerData: data,
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: 4 },
  });
  const waiting: ((reply: Reply) => void)[] = [];
  let ended: BerthError | undefined;
  thread.on("message", (reply: Reply) => waiting.shift()?.(reply));
  thread.on("error", (error) => {
    const message = `The database's thread failed (${toFailure(error).message}). Restart the server.`;
    ended = new BerthError("storage-failed", message);
    for (const answer of waiting.splice(0)) answer({ failure: toFailure(ended) });
  });

  const call = <Result>(request: Request): Promise<Result> =>
    new Promise((resolve, reject) => {
      if (ended) throw ended;
      thread.postMessage(request);
      waiting.push(({ rows, failure }) =>
        failure ? reject(BerthError.from(failure)) : resolve(rows as Result),
      );
    });

  const close = async (): Promise<void> => {
    const closed = call({ kind: "close" }).catch(() => {});
    ended ??= new BerthError("closed", "The database is closed.");
    // Ending the thread in the middle of a statement would abort the process.
    await closed;
    await thread.terminate();
  };

  try {
    await call({ kind: "open" });
  } catch (error) {
    await close();
    throw error;
  }
  return {
    query: (statement) => call({ kind: "query", statement }),
    write: (statements) => call({ kind: "write", statements }),
    close,
  };
}
