import type { Logger } from "pino";
import type { Change, Observers, StepHandler, StepHandlers } from "../../actors/index.ts";
import type { Job } from "../runner/checkout.ts";
import { logChange, subjectOf } from "./log-lines.ts";
import { Metrics } from "./metrics.ts";
import { newSpan, timed } from "./span.ts";
import { Traces } from "./traces.ts";

/** Turns the steps and changes of Berth's own machines into traces, metrics and log lines. */
export class Telemetry {
  readonly traces: Traces;
  readonly metrics = new Metrics();
  readonly #log: Logger;

  constructor({ data, log }: { data: string; log: Logger }) {
    this.traces = new Traces(data, log);
    this.#log = log;
  }

  /** The same steps, timed. Each gets `onOutput` beside its key and signal. */
  instrument(tables: StepHandlers): StepHandlers {
    return mapValues(tables, (table) =>
      mapValues(table, (handler, step) => this.#timed(handler, step)),
    );
  }

  observers(machines: string[]): Observers {
    return new Map(machines.map((machine) => [machine, (change) => this.#follow(change)]));
  }

  #timed(handler: StepHandler, step: string): StepHandler {
    return async (input, context) => {
      const { address, attempt, signal } = context;
      const span = newSpan(step, attempt);
      this.traces.add(address, span);
      try {
        return await timed(span, signal, (onOutput) => {
          const job: typeof context & Job = { ...context, onOutput };
          return handler(input, job);
        });
      } finally {
        const { outcome, durationMs, error } = span;
        this.traces.save(address);
        this.metrics.countStep({ machine: address.machine, step, outcome }, durationMs ?? 0);
        const facts = { event: "step", ...subjectOf(address), step, attempt, outcome, durationMs };
        if (error) this.#log.warn({ ...facts, error }, "A step failed");
        else this.#log.debug(facts, "A step ended");
      }
    };
  }

  #follow(change: Change): void {
    this.traces.follow(change);
    logChange(this.#log, change);
  }
}

function mapValues<Value>(
  record: Record<string, Value>,
  map: (value: Value, key: string) => Value,
): Record<string, Value> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value, key)]));
}
