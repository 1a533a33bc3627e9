/** Decodes a stream of bytes, and keeps at most `limit` characters: its start and its end. */
export class HeadAndTail {
  readonly #limit: number;
  readonly #decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  #head = "";
  #tail = "";
  #skipped = false;

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Returns the text that these bytes complete. */
  push(bytes: Uint8Array): string {
    const text = this.#decoder.decode(bytes, { stream: true });
    const room = this.#skipped ? 0 : Math.floor(this.#limit / 2) - this.#head.length;
    this.#head += text.slice(0, room);
    this.#tail += text.slice(room);
    if (this.#tail.length > 2 * this.#limit) {
      this.#tail = this.#tail.slice(-this.#limit);
      this.#skipped = true;
    }
    return text;
  }

  /** Notes that bytes are missing at this point, so what came before is no part of the end. */
  skip(): void {
    this.#tail = "";
    this.#skipped = true;
  }

  end(): { text: string; truncated: boolean } {
    const tail = this.#tail + this.#decoder.decode();
    const room = this.#limit - this.#head.length;
    if (!this.#skipped && tail.length <= room) return { text: this.#head + tail, truncated: false };
    const cut = "\n[… output cut …]\n";
    // Neither cut may leave half of a surrogate pair.
    const start = this.#head.replace(/[\uD800-\uDBFF]$/, "");
    const end = tail.slice(-(room - cut.length)).replace(/^[\uDC00-\uDFFF]/, "");
    return { text: start + cut + end, truncated: true };
  }
}
