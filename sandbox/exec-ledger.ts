import { createHash } from "node:crypto";
import { appendFileSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";

/** A layer remembers at least this many of its latest commands, in at most twice as many lines. */
const rememberedIds = 50_000;

/** An `execId` may be any text. This form of it is short, and safe as a file name. */
export function digestExecId(execId: string): string {
  return createHash("sha256").update(execId, "utf16le").digest("hex").slice(0, 32);
}

/** The ids of the commands that a layer has started, in a file that the guest cannot reach. */
export class ExecLedger {
  readonly #path: string;
  #ids: Set<string>;
  #flushed: Promise<void> = Promise.resolve();
  #isFlushQueued = false;

  constructor(path: string) {
    this.#path = path;
    const text = readFileSync(path, { encoding: "latin1", flag: "a+" });
    this.#ids = new Set(text.match(/^[0-9a-f]{32}$/gm));
  }

  has(id: string): boolean {
    return this.#ids.has(id);
  }

  /** Records an id, and answers whether it is new. The record outlives a crash of the server. */
  claim(id: string): boolean {
    if (this.#ids.has(id)) return false;
    if (this.#ids.size >= 2 * rememberedIds) this.#forgetOldest();
    // The newline comes first, so that a line that was cut off never spoils the next.
    appendFileSync(this.#path, `\n${id}`);
    this.#ids.add(id);
    this.#flush();
    return true;
  }

  #forgetOldest(): void {
    const kept = [...this.#ids].slice(-rememberedIds);
    writeFileSync(`${this.#path}.draft`, kept.join("\n"), { flush: true });
    renameSync(`${this.#path}.draft`, this.#path);
    this.#ids = new Set(kept);
  }

  /** Runs beside the command: waiting for a busy disk would cost more than most commands do. */
  #flush(): void {
    if (this.#isFlushQueued) return;
    this.#isFlushQueued = true;
    this.#flushed = this.#flushed
      .then(async () => {
        this.#isFlushQueued = false;
        const file = await open(this.#path);
        await file.datasync().finally(() => file.close());
      })
      .catch(() => {});
  }
}
