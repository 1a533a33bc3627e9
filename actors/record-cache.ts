import { type ActorRecord, charsOf } from "./records.ts";

/** Of each of the two halves: about 20,000 small actors. */
const maxChars = 12 * 1024 * 1024;
const overheadChars = 400;

/** The committed records of active actors. One that goes unused through two rotations leaves. */
export class RecordCache {
  #young = new Map<string, ActorRecord>();
  #old = new Map<string, ActorRecord>();
  #chars = 0;

  get(key: string): ActorRecord | undefined {
    const young = this.#young.get(key);
    if (young) return young;
    const old = this.#old.get(key);
    if (old) this.set(key, old);
    return old;
  }

  set(key: string, record: ActorRecord): void {
    this.#chars += sizeOf(record) - sizeOf(this.#young.get(key));
    this.#young.set(key, record);
    if (this.#chars > maxChars) this.rotate();
  }

  rotate(): void {
    this.#old = this.#young;
    this.#young = new Map();
    this.#chars = 0;
  }
}

function sizeOf(record: ActorRecord | undefined): number {
  return record ? charsOf(record) + overheadChars : 0;
}
