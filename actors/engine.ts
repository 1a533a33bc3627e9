import type { Address, Log, Observers, StepHandler } from "./api.ts";
import type { Catalog } from "./catalog.ts";
import { Committer } from "./committer.ts";
import { Relay } from "./effects/relay.ts";
import { runStep } from "./effects/run-step.ts";
import { BerthError } from "./error.ts";
import { addressKey } from "./input.ts";
import type { Limits } from "./limits.ts";
import { runBatch } from "./mail/batch.ts";
import { Mailboxes } from "./mail/mailboxes.ts";
import type { Cancel, Clock, Evaluator, Queue, Store } from "./ports.ts";
import { RecordCache } from "./record-cache.ts";
import { type Changes, type Effect, type Revision, type Turn, toChange } from "./records.ts";
import { Watchers } from "./watchers.ts";

export interface EngineParts {
  catalog: Catalog;
  /** By lane, from `bindHandlers`. */
  handlers: Map<string, StepHandler>;
  store: Store;
  queue: Queue;
  evaluator: Evaluator;
  clock: Clock;
  /** In [0, 1). */
  random(): number;
  limits: Limits;
  log: Log;
  observers?: Observers;
}

/** An idle actor leaves memory after one to two of these. */
const upkeepIntervalMs = 30_000;
/** Few enough that a commit behind them is not held up for long. */
const eventsPerPrune = 1_000;

/** One generation's moving parts, joined up. */
export class Engine {
  readonly mailboxes: Mailboxes;
  readonly watchers: Watchers;
  readonly #parts: EngineParts;
  readonly #cache = new RecordCache();
  readonly #committer: Committer;
  readonly #relay: Relay;
  #cancelUpkeep: Cancel | undefined;
  #pruning: Promise<void> | undefined;
  #stopReason: BerthError | undefined;
  #stopped: Promise<void> | undefined;

  constructor(parts: EngineParts) {
    const { store, clock, limits } = parts;
    this.#parts = parts;
    const committer = new Committer(
      store,
      (changes) => this.#follow(changes),
      (error) => this.#onWriteFailure(error),
    );
    this.#committer = committer;

    // The random part keeps keys apart between data folders, and after a restore from a backup.
    const prefix = `${Math.floor(parts.random() * 2 ** 48).toString(36)}-${store.epoch}`;
    let tasks = 0;
    const newTaskId = (): string => `${prefix}-${(tasks++).toString(36)}`;
    const batchParts = { ...parts, cache: this.#cache, committer, newTaskId };
    const mailboxes = new Mailboxes(clock, limits, (bundles, evaluated) =>
      runBatch(batchParts, bundles, evaluated),
    );
    this.mailboxes = mailboxes;

    const stepParts = { ...parts, mailboxes, committer, epoch: store.epoch };
    const deliver = (effect: Effect, abort: AbortSignal | undefined): Promise<unknown> => {
      const { key, address, event, input } = effect;
      if (abort) return runStep(stepParts, effect, abort);
      if (event) return mailboxes.post(address, { kind: "event", event, input, effect: key });
      return mailboxes.post(address, { kind: "timer", effect: key });
    };
    this.#relay = new Relay({ ...parts, committer, deliver });
    this.watchers = new Watchers(store, clock, (address) => this.read(address));
  }

  async start(): Promise<void> {
    this.#relay.start(await this.#parts.store.lanes());
    this.#upkeep();
  }

  checkRunning(): void {
    if (this.#stopReason) throw this.#stopReason;
  }

  async read(address: Address): Promise<Revision | undefined> {
    this.checkRunning();
    const cached = this.#cache.get(addressKey(address));
    if (cached?.version === this.#parts.catalog.machine(address.machine).version) return cached;
    return (await this.mailboxes.post(address, { kind: "read" })).revision;
  }

  /** Returns whether such an effect was parked. */
  unpark(key: string): Promise<boolean> {
    return this.#committer.exclusive(async () => {
      const lane = await this.#parts.store.unpark(key);
      if (lane) this.#relay.reload(lane);
      return lane !== undefined;
    });
  }

  stop(reason: BerthError): Promise<void> {
    this.#stopReason ??= reason;
    this.#stopped ??= this.#drain(reason);
    return this.#stopped;
  }

  async #drain(reason: BerthError): Promise<void> {
    this.#cancelUpkeep?.();
    const deliveries = this.#relay.close(reason);
    await this.mailboxes.close(reason);
    // Watchers see the last commits, and fail before a handler that waits for one is awaited.
    this.watchers.close(reason);
    await Promise.all([deliveries, this.#pruning]);
    await this.#committer.exclusive(async () => {});
  }

  #follow(changes: Changes): void {
    this.#relay.apply(changes);
    for (const { address, turn } of changes.turns) {
      const key = addressKey(address);
      this.#observe(address, key, turn);
      this.#cache.set(key, turn.record);
      this.watchers.notify(key, turn.record);
    }
  }

  #observe(address: Address, key: string, turn: Turn): void {
    const { observers, log } = this.#parts;
    try {
      observers?.get(address.machine)?.(toChange(address, turn, this.#cache.get(key)));
    } catch (err) {
      log.error({ err, ...address }, "An observer failed.");
    }
  }

  #onWriteFailure(err: unknown): void {
    this.#parts.log.error({ err }, "A write failed.");
    if (err instanceof BerthError && err.code === "fenced") void this.stop(err);
  }

  #upkeep(): void {
    this.#cache.rotate();
    this.#pruning ??= this.#prune()
      .catch((error) => this.#onWriteFailure(error))
      .finally(() => {
        this.#pruning = undefined;
      });
    this.#cancelUpkeep = this.#parts.clock.after(upkeepIntervalMs, () => this.#upkeep());
  }

  async #prune(): Promise<void> {
    const { store, clock, limits } = this.#parts;
    const before = clock.now() - limits.eventRetentionMs;
    const bounds = { before, keep: limits.retainedEvents, limit: eventsPerPrune };
    while (!this.#stopReason && (await store.prune(bounds)) === eventsPerPrune);
  }
}
