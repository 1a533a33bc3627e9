import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { type Failure, toFailure } from "../actors/error.ts";
import { connect, type Database, type Statement } from "./connection.ts";
import { lockDataFolder } from "./data-lock.ts";

export type Request =
  | { kind: "open" }
  | { kind: "query"; statement: Statement }
  | { kind: "write"; statements: Statement[] }
  | { kind: "close" };

export interface Reply {
  rows?: unknown;
  failure?: Failure;
}

const port = parentPort as MessagePort;
const data: string = workerData;
let database: Database | undefined;

async function serve(request: Request): Promise<unknown> {
  switch (request.kind) {
    case "open":
      // The lock is never released here. It ends with the thread, as the database's files close.
      await lockDataFolder(data);
      database = await connect(pathToFileURL(join(data, "berth.db")).href);
      return;
    case "query":
      return database?.query(request.statement);
    case "write":
      return database?.write(request.statements);
    case "close":
      return database?.close();
  }
}

// One request at a time, so that replies leave in the order of their requests.
let last = Promise.resolve();
port.on("message", (request: Request) => {
  last = last
    .then(() => serve(request))
    .then(
      (rows) => port.postMessage({ rows } satisfies Reply),
      (error) => port.postMessage({ failure: toFailure(error) } satisfies Reply),
    );
});
