import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";

/** A gauge's values at one scrape. */
export interface Reading {
  name: string;
  help: string;
  values: [labels: Record<string, string>, value: number][];
}

/** From a call that stays in memory to a slow install. */
const buckets = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 300, 1800];

/** Each sample of the event loop's delay wakes an idle server. */
const eventLoopSampleMs = 100;

/** Every label's value comes from Berth's own code, or is an onboarded repository. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #calls = new Counter({
    name: "berth_calls_total",
    help: "Calls that have ended, by the HTTP status of their outcome",
    labelNames: ["operation", "status"],
    registers: [this.#registry],
  });
  readonly #callSeconds = new Histogram({
    name: "berth_call_duration_seconds",
    help: "From a call's arrival to its answer, or to the end of its stream",
    labelNames: ["operation"],
    buckets,
    registers: [this.#registry],
  });
  readonly #stepSeconds = new Histogram({
    name: "berth_step_duration_seconds",
    help: "Attempts at the steps of Berth's machines",
    labelNames: ["machine", "step", "outcome"],
    buckets,
    registers: [this.#registry],
  });

  constructor() {
    const register = this.#registry;
    collectDefaultMetrics({ register, eventLoopMonitoringPrecision: eventLoopSampleMs });
  }

  countCall(operation: string, status: number, durationMs: number): void {
    this.#calls.inc({ operation, status });
    this.#callSeconds.observe({ operation }, durationMs / 1000);
  }

  countStep(labels: { machine: string; step: string; outcome: string }, durationMs: number): void {
    this.#stepSeconds.observe(labels, durationMs / 1000);
  }

  /** Gauges are made anew each time, so nothing stays of a repository that has gone. */
  text(readings: Reading[]): Promise<string> {
    const scrape = Registry.merge([this.#registry]);
    for (const { name, help, values } of readings) {
      if (!values[0]) continue;
      const labelNames = Object.keys(values[0][0]);
      const gauge = new Gauge({ name, help, labelNames, registers: [scrape] });
      for (const [labels, value] of values) gauge.set(labels, value);
    }
    return scrape.metrics();
  }
}
