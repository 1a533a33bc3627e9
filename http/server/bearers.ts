import { hash, timingSafeEqual } from "node:crypto";
import { BerthError } from "../../actors/error.ts";
import { type Scope, scopes } from "../contract/operation.ts";
import type { Settings } from "../contract/settings.ts";

/** Fails unless the header holds a bearer of that scope, or with no scope named, of any. */
export type Authorize = (header: string | undefined, scope?: Scope) => void;

// Digests have one length, so the comparison gives away neither a token's bytes nor its size.
const digest = (token: string): Buffer => hash("sha256", token, "buffer");

export function authorizer(settings: Settings): Authorize {
  const bearers = scopes.flatMap((scope) => {
    const token = settings[`${scope}Token`];
    return token ? [{ scope, digest: digest(token) }] : [];
  });

  return (header, scope) => {
    const offered = digest(/^Bearer +(.+)$/i.exec(header ?? "")?.[1] ?? "");
    const granted = bearers.filter((bearer) => timingSafeEqual(bearer.digest, offered));
    if (granted.length === 0) {
      const message = "Send `Authorization: Bearer <token>`, with one of this server's tokens.";
      throw new BerthError("unauthorized", message);
    }
    if (scope && !granted.some((bearer) => bearer.scope === scope || bearer.scope === "admin")) {
      throw new BerthError("forbidden", `This call needs the ${scope} token.`);
    }
  };
}
