import type { Logger } from "pino";
import type { Address, Change } from "../../actors/index.ts";
import type { Outcome, Span } from "./span.ts";
import { pathOf, subjectOf } from "./subject.ts";
import { TraceFiles } from "./trace-files.ts";

/** The steps that a resident took from one rest to the next: a provision, a refresh, a repair. */
export interface Trace {
  resident: number;
  state: string;
  startedAt: string;
  durationMs: number | null;
  outcome: Outcome;
  spans: Span[];
}

const keptSpans = 64;
const keptAlike = 5;
const keptPerResident = 30;

/** Keeps residents' latest traces, and lends a call the spans of the actor that it waits for. */
export class Traces {
  readonly #files: TraceFiles<Trace>;
  readonly #recordings = new Set<{ address: Address; spans: Span[] }>();

  constructor(data: string, log: Logger) {
    this.#files = new TraceFiles(data, log, (trace) => ({ ...trace, spans: trace.spans.map(cut) }));
  }

  /** Newest first. */
  of(resource: string): Trace[] {
    return structuredClone(this.#files.get(resource)).reverse();
  }

  /** The result of `work`, and the steps that the actor started meanwhile. It may add its own. */
  async during<Result>(
    address: Address,
    work: (spans: Span[]) => Promise<Result>,
  ): Promise<[Result, Span[]]> {
    const recording = { address, spans: [] };
    this.#recordings.add(recording);
    try {
      return [await work(recording.spans), recording.spans];
    } finally {
      this.#recordings.delete(recording);
    }
  }

  /** Takes a span at its start. Call `save` once it has been filled in. */
  add(address: Address, span: Span): void {
    for (const { address: wanted, spans } of this.#recordings) {
      if (wanted.id === address.id && wanted.machine === address.machine) append(spans, span);
    }
    this.#change(address, (traces, resident) => {
      append((running(traces, resident) ?? begin(traces, resident, "", Date.now())).spans, span);
      return traces;
    });
  }

  save(address: Address): void {
    this.#change(address, (traces) => traces);
  }

  /** Begins a trace when a resident starts to work, and ends it when it comes to rest. */
  follow({ view, previous, isWorking }: Change): void {
    const { resource, resident } = subjectOf(view);
    if (!resource || !resident) return;
    const trace = running(this.#files.get(resource), resident);
    if (isWorking === (trace !== undefined)) return;
    this.#change(view, (traces) => {
      if (!trace) {
        begin(traces, resident, pathOf(view.value), view.updatedAt);
        return traces;
      }
      const isRemoved = previous?.tags.includes("registered") && !view.tags.includes("registered");
      if (isRemoved) return traces.filter((other) => other.resident !== resident);
      trace.durationMs = view.updatedAt - Date.parse(trace.startedAt);
      trace.outcome = outcomeOf(trace.spans);
      return thinned(traces);
    });
  }

  close(): Promise<void> {
    return this.#files.written();
  }

  #change(address: Address, change: (traces: Trace[], resident: number) => Trace[]): void {
    if (address.machine !== "resident") return;
    const { resource, resident } = subjectOf(address);
    if (!resource || !resident) return;
    this.#files.set(resource, change(this.#files.get(resource), resident));
  }
}

const running = (traces: Trace[], resident: number): Trace | undefined =>
  traces.find((trace) => trace.resident === resident && trace.outcome === "running");

const cut = (span: Span): Span =>
  span.outcome === "running" ? { ...span, outcome: "interrupted" } : span;

function begin(traces: Trace[], resident: number, state: string, at: number): Trace {
  const startedAt = new Date(at).toISOString();
  const trace: Trace = {
    resident,
    state,
    startedAt,
    durationMs: null,
    outcome: "running",
    spans: [],
  };
  traces.push(trace);
  return trace;
}

function append(spans: Span[], span: Span): void {
  if (spans.push(span) > keptSpans) spans.splice(keptSpans / 2, 1);
}

function outcomeOf(spans: Span[]): Outcome {
  const lastAttempts = [...new Map(spans.map(({ step, outcome }) => [step, outcome])).values()];
  if (lastAttempts.includes("failed")) return "failed";
  return lastAttempts.every((outcome) => outcome === "ok") ? "ok" : "cancelled";
}

/** Traces are counted by kind, so that refreshes that find nothing new push out no build. */
export function thinned(traces: Trace[]): Trace[] {
  const counts = new Map<string, number>();
  const isWithin = (key: string, limit: number): boolean =>
    (counts.set(key, (counts.get(key) ?? 0) + 1).get(key) as number) <= limit;
  const isKept = ({ resident, state, outcome, spans }: Trace): boolean => {
    const kind = [resident, state, outcome, ...new Set(spans.map(({ step }) => step))].join();
    return isWithin(kind, keptAlike) && isWithin(String(resident), keptPerResident);
  };
  return [...traces].reverse().filter(isKept).reverse();
}
