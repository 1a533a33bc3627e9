import { Queue as BullQueue, Worker } from "bullmq";
import { Redis, type RedisOptions } from "ioredis";
import type { Log } from "../../actors/api.ts";
import { BerthError, toFailure } from "../../actors/error.ts";
import type { Queue } from "../../actors/ports.ts";

const connectTimeoutMs = 10_000;
const reconnectDelayMs = 50;
/** A timer is small, so those that fall due together share a job. */
const keysPerJob = 256;

/**
 * BullMQ as the runtime's queue. A job only announces that effects are due, and is complete once
 * they are handed over. A long step therefore holds no lock and no slot here, and since the store
 * has everything, Redis may lose what it likes.
 */
export class JobQueue implements Queue {
  readonly #redis: Redis;
  readonly #queue: BullQueue<string[]>;
  readonly #worker: Worker<string[]>;
  /** Keys wait here while a job is on its way, so that a frozen Redis piles up no commands. */
  readonly #unsent = new Set<string>();
  #sending = false;
  #closed = false;
  #onJob: (key: string) => void = () => {};

  /** `target` is a URL or the path of a socket. */
  static async open(target: string, name: string, log: Log): Promise<JobQueue> {
    const options = {
      lazyConnect: true,
      maxRetriesPerRequest: null,
      disconnectTimeout: 0,
      retryStrategy: (tries) => Math.min(tries * reconnectDelayMs, 1_000),
    } satisfies RedisOptions;
    const redis = new Redis(target, options);
    await connect(redis);
    const queue = new JobQueue(redis, name, log);
    await Promise.all([queue.#queue.waitUntilReady(), queue.#worker.waitUntilReady()]);
    // An empty job loads BullMQ's scripts into Redis, which the first step would otherwise wait for.
    queue.add("");
    return queue;
  }

  private constructor(connection: Redis, name: string, log: Log) {
    this.#redis = connection;
    this.#queue = new BullQueue(name, {
      connection,
      defaultJobOptions: { removeOnComplete: true, removeOnFail: true },
      streams: { events: { maxLen: 100 } },
    });
    this.#worker = new Worker<string[]>(
      name,
      async (job) => {
        for (const key of job.data) this.#onJob(key);
      },
      { connection, runRetryDelay: reconnectDelayMs },
    );
    let reported = false;
    const report = (err: Error): void => {
      if (!reported && !this.#closed) log.warn({ err }, "Redis failed. Steps and timers wait.");
      reported = true;
    };
    connection.on("error", report).on("ready", () => {
      reported = false;
    });
    this.#queue.on("error", report);
    this.#worker.on("error", report);
  }

  add(key: string): void {
    this.#unsent.add(key);
    if (this.#sending) return;
    this.#sending = true;
    queueMicrotask(() => void this.#send());
  }

  consume(onJob: (key: string) => void, onLoss: () => void): void {
    this.#onJob = onJob;
    this.#redis.on("ready", onLoss);
  }

  /** It waits for no answer from Redis, which may be frozen. */
  async close(): Promise<void> {
    this.#closed = true;
    const closing = [this.#worker.close(true), this.#queue.close()];
    this.#redis.disconnect();
    await Promise.allSettled(closing);
  }

  async #send(): Promise<void> {
    while (this.#unsent.size > 0 && !this.#closed) {
      const keys: string[] = [];
      for (const key of this.#unsent) {
        this.#unsent.delete(key);
        if (keys.push(key) === keysPerJob) break;
      }
      // The runtime adds a key again when its job does not arrive.
      await this.#queue.add("due", keys).catch((error) => this.#queue.emit("error", error));
    }
    this.#sending = false;
  }
}

async function connect(redis: Redis): Promise<void> {
  let timeout: NodeJS.Timeout | undefined;
  try {
    await new Promise((resolve, reject) => {
      timeout = setTimeout(() => reject(new Error("no answer")), connectTimeoutMs);
      redis.on("error", reject).connect().then(resolve, reject);
    });
  } catch (cause) {
    redis.disconnect();
    // The URL may hold a password, so the message leaves it out.
    throw new BerthError(
      "redis-failed",
      `Redis could not be reached (${toFailure(cause).message}). Check its URL, or give none for a private one.`,
    );
  } finally {
    clearTimeout(timeout);
  }
}
