import { BerthError } from "../../../actors/error.ts";

// The framing of git's protocols, as gitprotocol-common(5) gives it.

export const flushPacket = Buffer.from("0000");

const lengthBytes = 4;
const maxPacketBytes = 65_520;

export function packet(content: string | Buffer): Buffer {
  const data = Buffer.from(content);
  const length = (data.length + lengthBytes).toString(16).padStart(lengthBytes, "0");
  return Buffer.concat([Buffer.from(length), data]);
}

/** Git reads band 1 as the answer itself, and prints band 2 after `remote:`. */
export function sideBand(band: 1 | 2, data: Buffer): Buffer[] {
  const step = maxPacketBytes - lengthBytes - 1;
  return Array.from({ length: Math.ceil(data.length / step) }, (_, index) =>
    packet(Buffer.concat([Buffer.of(band), data.subarray(index * step, (index + 1) * step)])),
  );
}

/** Reads a body that is packets first, and then anything. It never ends the body's connection. */
export class PacketReader {
  readonly #chunks: AsyncIterator<Buffer>;
  #held: Buffer = Buffer.alloc(0);

  constructor(body: AsyncIterable<Buffer>) {
    this.#chunks = body[Symbol.asyncIterator]();
  }

  /** The lines up to the next flush packet, without their line feeds. */
  async lines(maxBytes: number): Promise<string[]> {
    const lines: string[] = [];
    for (let total = 0; ; ) {
      const digits = (await this.#take(lengthBytes)).toString("latin1");
      if (digits === "0000") return lines;
      const length = /^[\da-f]{4}$/i.test(digits) ? Number.parseInt(digits, 16) : 0;
      if (length < lengthBytes || length > maxPacketBytes) throw malformed();
      total += length;
      if (total > maxBytes) {
        throw new BerthError("too-large", "This push names too many refs. Push one branch.");
      }
      lines.push((await this.#take(length - lengthBytes)).toString().replace(/\n$/, ""));
    }
  }

  async *rest(): AsyncGenerator<Buffer> {
    const held = this.#held;
    this.#held = Buffer.alloc(0);
    yield held;
    for (let next = await this.#chunks.next(); !next.done; next = await this.#chunks.next()) {
      yield next.value;
    }
  }

  /** Git reads no answer until it has sent everything. */
  async drain(): Promise<void> {
    for await (const _ of this.rest());
  }

  async #take(count: number): Promise<Buffer> {
    while (this.#held.length < count) {
      const next = await this.#chunks.next();
      if (next.done) throw malformed();
      this.#held = Buffer.concat([this.#held, next.value]);
    }
    const taken = this.#held.subarray(0, count);
    this.#held = this.#held.subarray(count);
    return taken;
  }
}

export function malformed(): BerthError {
  return new BerthError("bad-request", "This is not git's smart HTTP protocol.");
}
