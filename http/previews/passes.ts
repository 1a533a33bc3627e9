import { createHmac, timingSafeEqual } from "node:crypto";
import { formatLabel, type Label } from "./address.ts";

/** A `link` is traded for a `session`, which is a cookie or a bearer. */
export type PassKind = "link" | "session";

export const passPrefix = "berth_preview.";

/** Signed permissions for one preview. They need no store, and outlast a restart. */
export class Passes {
  readonly #key: Buffer;

  /** A change to one of the tokens that may ask for a pass ends every pass. */
  constructor(key: Buffer, tokens: unknown[]) {
    this.#key = createHmac("sha256", key)
      .update(`previews ${JSON.stringify(tokens)}`)
      .digest();
  }

  issue(kind: PassKind, label: Label, expiresAt: number): string {
    const signature = createHmac("sha256", this.#key)
      .update(`${kind} ${formatLabel(label)} ${expiresAt}`)
      .digest("base64url");
    return `${passPrefix}${expiresAt}.${signature}`;
  }

  admits(pass: string, kind: PassKind, label: Label, now: number): boolean {
    const expiresAt = Number.parseInt(pass.slice(passPrefix.length), 10);
    if (!(now < expiresAt)) return false;
    const offered = Buffer.from(pass);
    const expected = Buffer.from(this.issue(kind, label, expiresAt));
    return offered.length === expected.length && timingSafeEqual(offered, expected);
  }
}
