import type { Logger } from "pino";
import type { ActorView, Address, Change } from "../../actors/index.ts";
import { type Outcome, type Span, startSpan } from "./span.ts";
import { TraceFiles } from "./trace-files.ts";

/** The steps of one piece of a resident's work, and of the tidying that follows it. */
export interface Trace {
  kind: "provision" | "refresh" | "restore" | "removal" | "upkeep";
  startedAt: string;
  durationMs: number | null;
  outcome: Outcome;
  spans: Span[];
}

const keptSpans = 64;
const keptAlike = 5;
const keptTraces = 30;

/** Keeps residents' latest traces, and lends a call the spans of the actor that it waits for. */
export class Traces {
  readonly #files: TraceFiles<Trace>;
  readonly #recordings = new Set<{ address: Address; spans: Span[]; endPreparing(): void }>();

  constructor(data: string, log: Logger) {
    this.#files = new TraceFiles(data, log, (trace) => ({ ...trace, spans: trace.spans.map(cut) }));
  }

  /** Newest first. */
  of(resource: string): Trace[] {
    return structuredClone(this.#files.get(resource)).reverse();
  }

  /** The result of `work`, and the actor's steps meanwhile. The time before its first is `prepare`. */
  async during<Result>(address: Address, work: () => Promise<Result>): Promise<[Result, Span[]]> {
    const spans: Span[] = [];
    const recording = { address, spans, endPreparing: startSpan(spans, "prepare") };
    this.#recordings.add(recording);
    try {
      return [await work(), spans];
    } finally {
      recording.endPreparing();
      this.#recordings.delete(recording);
    }
  }

  /** Takes a span at its start. Call `save` once it has been filled in. */
  add({ machine, id }: Address, span: Span): void {
    for (const { address, spans, endPreparing } of this.#recordings) {
      if (address.id !== id || address.machine !== machine) continue;
      endPreparing();
      append(spans, span);
    }
    if (machine !== "resident") return;
    const traces = this.#files.get(id);
    append((running(traces) ?? begin(traces, "upkeep", Date.now())).spans, span);
    this.#files.set(id, traces);
  }

  save({ machine, id }: Address): void {
    if (machine === "resident") this.#files.set(id, this.#files.get(id));
  }

  /** A trace ends when its resident comes to rest, or takes up the next piece of work. */
  follow({ view, previous, isWorking }: Change): void {
    if (view.machine !== "resident") return;
    if (!view.tags.includes("registered")) {
      this.#files.set(view.id, []);
      return;
    }
    const traces = this.#files.get(view.id);
    const trace = running(traces);
    const kind = kindOf(view);
    const isNext = kind !== "upkeep" && kind !== (previous && kindOf(previous));
    if (isWorking ? trace && !isNext : !trace) return;
    if (trace) {
      trace.durationMs = view.updatedAt - Date.parse(trace.startedAt);
      trace.outcome = outcomeOf(trace.spans);
    }
    if (isWorking) begin(traces, kind, view.updatedAt);
    this.#files.set(view.id, thinned(traces));
  }

  close(): Promise<void> {
    return this.#files.written();
  }
}

function kindOf({ tags }: ActorView): Trace["kind"] {
  if (tags.includes("leaving")) return "removal";
  if (tags.includes("restoring")) return "restore";
  if (tags.includes("refreshing")) return "refresh";
  return tags.includes("busy") ? "provision" : "upkeep";
}

const running = (traces: Trace[]): Trace | undefined =>
  traces.find(({ outcome }) => outcome === "running");

const cut = (span: Span): Span =>
  span.outcome === "running" ? { ...span, outcome: "interrupted" } : span;

function begin(traces: Trace[], kind: Trace["kind"], at: number): Trace {
  const startedAt = new Date(at).toISOString();
  const trace: Trace = { kind, startedAt, durationMs: null, outcome: "running", spans: [] };
  traces.push(trace);
  return trace;
}

/** Of too many spans, the first and the latest are kept. */
function append(spans: Span[], span: Span): void {
  if (spans.push(span) > keptSpans) spans.splice(keptSpans / 2, 1);
}

function outcomeOf(spans: Span[]): Outcome {
  const lastAttempts = [...new Map(spans.map(({ step, outcome }) => [step, outcome])).values()];
  if (lastAttempts.includes("failed")) return "failed";
  return lastAttempts.includes("cancelled") ? "cancelled" : "ok";
}

/** Like traces are counted together, so that refreshes that find nothing new push out no build. */
export function thinned(traces: Trace[]): Trace[] {
  const counts = new Map<string, number>();
  const isKept = ({ kind, outcome, spans }: Trace): boolean => {
    const shape = [kind, outcome, ...new Set(spans.map(({ step }) => step))].join();
    const count = (counts.get(shape) ?? 0) + 1;
    counts.set(shape, count);
    return count <= keptAlike;
  };
  return [...traces].reverse().filter(isKept).slice(0, keptTraces).reverse();
}
