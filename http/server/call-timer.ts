import { toFailure } from "../../actors/error.ts";
import type { Metrics } from "../../workers/telemetry/metrics.ts";
import { statusOf } from "./errors.ts";

/** As nginx counts a call whose caller left. */
const callerLeft = 499;

/** Counts one call when its outcome is known, which for a slow one is long after its headers. */
export class CallTimer {
  readonly #metrics: Metrics;
  readonly #name: string;
  readonly #request: Pick<Request, "signal">;
  readonly #startMs = performance.now();

  constructor(metrics: Metrics, name: string, request: Pick<Request, "signal">) {
    this.#metrics = metrics;
    this.#name = name;
    this.#request = request;
  }

  /** The same answer, which is counted at its end. */
  watch<Answer extends Promise<unknown> | AsyncIterable<unknown>>(answer: Answer, status = 200) {
    if (!(answer instanceof Promise))
      return this.#follow(answer as AsyncIterable<unknown>) as never;
    answer.then(
      () => this.#count(status),
      (thrown) => this.fail(thrown),
    );
    return answer as Answer;
  }

  fail(thrown: unknown): void {
    this.#count(this.#statusOf(thrown));
  }

  async *#follow(events: AsyncIterable<unknown>): AsyncIterable<unknown> {
    let status = callerLeft;
    try {
      yield* events;
      status = 200;
    } catch (thrown) {
      status = this.#statusOf(thrown);
      throw thrown;
    } finally {
      this.#count(status);
    }
  }

  #statusOf(thrown: unknown): number {
    return this.#request.signal.aborted ? callerLeft : statusOf(toFailure(thrown));
  }

  #count(status: number): void {
    this.#metrics.countCall(this.#name, status, performance.now() - this.#startMs);
  }
}
