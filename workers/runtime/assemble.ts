import { createHash } from "node:crypto";
import { hostname } from "node:os";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { Actors, Log, Observers, StepHandlers } from "../../actors/api.ts";
import { bindHandlers } from "../../actors/effects/handlers.ts";
import { BerthError } from "../../actors/error.ts";
import { checkCount } from "../../actors/input.ts";
import { defaultLimits, type Limits } from "../../actors/limits.ts";
import { startRuntime } from "../../actors/runtime.ts";
import { checkVersions } from "../../storage/actors/schema.ts";
import { openStore } from "../../storage/actors/store.ts";
import { type Backup, Backups } from "../../storage/backup/backups.ts";
import type { Hold } from "../../storage/backup/hold.ts";
import { openDatabase } from "../../storage/database.ts";
import { collectGarbage } from "./collect-garbage.ts";
import { JobQueue } from "./job-queue.ts";
import { loadCatalog } from "./load-catalog.ts";
import { inLulls } from "./lulls.ts";
import { startPrivateRedis } from "./private-redis.ts";
import { systemClock } from "./system-clock.ts";
import { TurnPool } from "./turn-pool.ts";

export interface OpenActorsOptions {
  /** The data folder. It is made if missing, and locked until `close`. */
  data: string;
  /** One or more modules whose `machines` export is a `Machines`. Each thread of the pool loads them. */
  machines: URL | string | (URL | string)[];
  /** The handlers, or a function that makes them once the lock is held and before any step runs. */
  steps?: StepHandlers | (() => StepHandlers | Promise<StepHandlers>);
  /** Without one, a private Redis is started. */
  redisUrl?: string;
  limits?: Partial<Limits>;
  /** By default, warnings and errors go to the console. */
  log?: Log;
}

export interface StoredActors extends Actors {
  /** Writes the data folder to one file, for `berth restore`. Events go on meanwhile. */
  backup(file: string, options?: { signal?: AbortSignal }): Promise<Backup>;
}

const consoleLog: Log = {
  warn: (fields, message) => console.warn(message, fields),
  error: (fields, message) => console.error(message, fields),
};

/** Joins the runtime to libSQL, BullMQ and piscina. If it fails, nothing is left open. */
export async function assemble(
  options: OpenActorsOptions & { observers?: Observers; ownsProcess?: boolean },
  hold?: Hold,
): Promise<StoredActors> {
  const { steps = {}, redisUrl, observers, log = consoleLog } = options;
  const data = resolve(options.data);
  const limits = resolveLimits(options.limits ?? {});
  const modules = [options.machines].flat().map((module) => toUrl(String(module)));
  if (redisUrl && !(/^rediss?:\/\//.test(redisUrl) && URL.canParse(redisUrl))) {
    throw new BerthError("invalid-input", "The Redis URL must look like redis://host:6379.");
  }
  const catalog = await loadCatalog(modules);

  const opened: { close(): Promise<void> }[] = [];
  const own = <Part extends (typeof opened)[number]>(part: Part): Part => {
    opened.unshift(part);
    return part;
  };
  // In reverse, so that the lock goes last.
  const closeAll = async (): Promise<void> => {
    for (const part of opened) {
      await part.close().catch((err) => log.error({ err }, "A part failed to close."));
    }
  };

  try {
    const database = own(await openDatabase(data));
    const versions = new Map([...catalog.machines].map(([name, { version }]) => [name, version]));
    // Before `steps` is called, which may change other things in the folder.
    await checkVersions(database, versions);
    const evaluator = own(new TurnPool(modules, limits.turnTimeoutMs, log));
    const redis = redisUrl || own(await startPrivateRedis(data, log)).socketPath;
    const queue = own(await JobQueue.open(redis, queueName(data), log));
    await evaluator.warm();
    const handlers = bindHandlers(catalog, typeof steps === "function" ? await steps() : steps);
    // As late as it can be: once newer versions are recorded, the previous release cannot start.
    const store = await openStore(database, versions);
    const parts = { catalog, handlers, store, queue, evaluator, limits, log, observers };
    const runtime = own(await startRuntime({ ...parts, clock: systemClock, random: Math.random }));
    const backups = own(new Backups(data, database, hold));
    if (options.ownsProcess) own(shrinkHeapsInLulls(evaluator, log));
    let closed: Promise<void> | undefined;
    return {
      ...runtime,
      backup: (file, { signal } = {}) => backups.write(file, signal),
      close: () => (closed ??= closeAll()),
    };
  } catch (error) {
    await closeAll();
    throw error;
  }
}

/** A burst grows the heaps by some 60 MB, which V8 may keep for minutes, and in the pool for good. */
function shrinkHeapsInLulls(pool: TurnPool, log: Log): { close(): Promise<void> } {
  let shrinking: Promise<unknown> | undefined;
  const cancel = inLulls(systemClock, async () => {
    shrinking = Promise.all([pool.collectGarbage(), collectGarbage()]).catch((err) =>
      log.warn({ err }, "Unused memory could not be given back."),
    );
    await shrinking;
  });
  return {
    async close() {
      cancel();
      await shrinking;
    },
  };
}

function toUrl(module: string): string {
  return URL.canParse(module) ? module : pathToFileURL(module).href;
}

function resolveLimits(given: Partial<Limits>): Limits {
  const limits = { ...defaultLimits };
  for (const name of Object.keys(limits) as (keyof Limits)[]) {
    limits[name] = checkCount(given[name] ?? limits[name], name, 1, Number.MAX_SAFE_INTEGER);
  }
  return limits;
}

/** Data folders can share a Redis, and a folder's generations leave only one queue in it. */
function queueName(data: string): string {
  const digest = createHash("sha256").update(`${hostname()}\0${data}`).digest("hex");
  return `berth-${digest.slice(0, 16)}`;
}
