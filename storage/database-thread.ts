import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { BerthError, type Failure, toFailure } from "../actors/error.ts";
import { connect, type Database, type Statement } from "./connection.ts";
import { databaseName, lockDataFolder, unfinishedRestoreName } from "./data-lock.ts";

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
let lock: { release(): void } | undefined;

async function open(): Promise<void> {
  lock = await lockDataFolder(data);
  if (existsSync(join(data, unfinishedRestoreName))) {
    const message = `A restore into ${data} was cut off. Run \`berth restore\` again.`;
    throw new BerthError("restore-unfinished", message);
  }
  database = await connect(pathToFileURL(join(data, databaseName)).href);
}

/** libSQL closes a file only when its last statement is finalized, as Node does at a thread's end. */
async function close(): Promise<void> {
  await database?.close();
  if (!process.versions.deno) return;
  // Deno does not, so the collector must. The lock goes last.
  await collectGarbage();
  lock?.release();
  await collectGarbage();
}

async function collectGarbage(): Promise<void> {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  await sleep(0);
}

async function serve(request: Request): Promise<unknown> {
  switch (request.kind) {
    case "open":
      return open();
    case "query":
      return database?.query(request.statement);
    case "write":
      return database?.write(request.statements);
    case "close":
      return close();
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
