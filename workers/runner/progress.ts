import { EventEmitter, once } from "node:events";

export type ProgressEvent =
  | { type: "step"; step: "clone" | "install" | "build" | "warm"; command?: string }
  | { type: "output"; text: string };

/** A follower who is this many events behind misses output, but never a step. */
const keptEvents = 256;
const keptCharacters = 8192;

/** What one provisioning is doing, for those who watch it. It lives only in memory. */
export class Progress {
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #events: { seq: number; event: ProgressEvent }[] = [];
  #seq = 0;

  /** Begins a cycle. Those who follow from now on see nothing of the earlier ones. */
  begin(): void {
    this.#events.length = 0;
  }

  report(event: ProgressEvent): void {
    const kept =
      event.type === "output" ? { ...event, text: event.text.slice(-keptCharacters) } : event;
    this.#events.push({ seq: ++this.#seq, event: kept });
    if (this.#events.length > keptEvents) {
      const oldest = this.#events.findIndex((entry) => entry.event.type === "output");
      this.#events.splice(Math.max(oldest, 0), 1);
    }
    this.#changes.emit("change");
  }

  /** What has happened, then what happens, until `end` has settled and nothing is left. */
  async *follow(end: Promise<unknown>): AsyncGenerator<ProgressEvent> {
    let hasEnded = false;
    const finish = (): void => {
      hasEnded = true;
      this.#changes.emit("change");
    };
    end.then(finish, finish);
    for (let seen = 0; ; ) {
      const next = this.#events.find(({ seq }) => seq > seen);
      if (next) {
        seen = next.seq;
        yield next.event;
      } else if (hasEnded) {
        return;
      } else {
        await once(this.#changes, "change");
      }
    }
  }
}
