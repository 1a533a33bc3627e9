import type { AnyEventObject } from "xstate";
import type {
  Actors,
  ActorView,
  Address,
  FailedStep,
  ListQuery,
  SendOptions,
  SendResult,
} from "./api.ts";
import { Engine, type EngineParts } from "./engine.ts";
import { BerthError } from "./error.ts";
import { checkName, checkSeq, describe, eventToJson, pageSize } from "./input.ts";
import { toOptionalJson } from "./json.ts";
import { type Revision, stateLabel, tagLabel, toView } from "./records.ts";
import { expired } from "./watchers.ts";

/** Starts a generation on the given parts. Closing it leaves the parts themselves open. */
export async function startRuntime(parts: EngineParts): Promise<Actors> {
  const { catalog, store } = parts;
  const engine = new Engine(parts);
  await engine.start();

  async function askToRetry({ address, name }: FailedStep): Promise<void> {
    const event = eventToJson({ type: "step.retry", step: name });
    const { handled } = await engine.mailboxes.post(catalog.address(address), {
      kind: "event",
      event,
    });
    if (handled) return;
    throw new BerthError(
      "not-retryable",
      `${describe(address)} has moved on from "${name}", and its state takes no "step.retry". Send it one of its own events.`,
    );
  }

  return {
    async create<Context>(to: Address, given?: unknown): Promise<ActorView<Context>> {
      const address = catalog.address(to);
      const input = toOptionalJson(given, "input");
      const { revision } = await engine.mailboxes.post(address, { kind: "create", input });
      return toView(address, revision as Revision);
    },

    async send<Context>(
      to: Address,
      event: AnyEventObject,
      { key, input }: SendOptions = {},
    ): Promise<SendResult<Context>> {
      const address = catalog.address(to);
      if (key !== undefined) checkName(key, "An idempotency key");
      const { revision, handled } = await engine.mailboxes.post(address, {
        kind: "event",
        event: eventToJson(event),
        input: toOptionalJson(input, "input"),
        key,
      });
      return Object.assign(toView<Context>(address, revision as Revision), { handled });
    },

    async get<Context>(to: Address, { seq }: { seq?: number } = {}) {
      const address = catalog.address(to);
      const latest = await engine.read(address);
      if (!latest) return undefined;
      if (seq === undefined || seq === latest.seq) return toView<Context>(address, latest);
      if (checkSeq(seq, "seq") === 0 || seq > latest.seq) return undefined;
      const [entry] = await store.events(address, seq - 1, 1);
      if (entry?.seq !== seq) throw expired(address, seq);
      return toView<Context>(address, entry);
    },

    async waitFor(to, predicate, options = {}) {
      return engine.watchers.waitFor(catalog.address(to), predicate, options);
    },

    subscribe: (to, options = {}) => engine.watchers.subscribe(catalog.address(to), options),

    async list<Context>({ machine, state, tag, idPrefix = "", after = "", limit }: ListQuery) {
      engine.checkRunning();
      const { version } = catalog.machine(machine);
      for (const [name, text] of Object.entries({ state, tag, idPrefix, after })) {
        if (text !== undefined && text !== "") checkName(text, name);
      }
      const labels = [...(state ? [stateLabel(state)] : []), ...(tag ? [tagLabel(tag)] : [])];
      const rows = await store.list({ machine, labels, idPrefix, after, limit: pageSize(limit) });
      const views = rows.map(async ({ id, record }) => {
        const address = { machine, id };
        // One whose migration fails is listed as it is stored. Reading it gives the error.
        const revision =
          record.version === version ? record : await engine.read(address).catch(() => record);
        return toView<Context>(address, revision as Revision);
      });
      return Promise.all(views);
    },

    async parked({ after = "", limit } = {}) {
      engine.checkRunning();
      return store.parked(after, pageSize(limit));
    },

    async failedSteps({ after, limit } = {}) {
      engine.checkRunning();
      const before = after === undefined ? Number.MAX_SAFE_INTEGER : positionOf(after);
      if (before === undefined)
        throw new BerthError("invalid-input", "`after` must be a failed step's key.");
      return store.failedSteps(before, pageSize(limit));
    },

    async retry(key) {
      engine.checkRunning();
      checkName(key, "An effect's key");
      const position = positionOf(key);
      const [failed] = position ? await store.failedSteps(position + 1, 1) : [];
      if (failed?.key === key) return askToRetry(failed);
      if (await engine.unpark(key)) return;
      throw new BerthError("not-parked", `No failure has the key "${key}". List them first.`);
    },

    async discard(key) {
      engine.checkRunning();
      checkName(key, "An effect's key");
      if (await store.discard(key)) return;
      const advice = "A parked step or timer goes when its actor leaves the state.";
      throw new BerthError("not-parked", `No parked message has the key "${key}". ${advice}`);
    },

    close: () => engine.stop(new BerthError("closed", "The actor runtime is closed.")),
  };
}

/** A failed step's key is its position in the log. No effect's key is all digits. */
function positionOf(key: string): number | undefined {
  return /^\d{1,15}$/.test(key) ? Number(key) : undefined;
}
