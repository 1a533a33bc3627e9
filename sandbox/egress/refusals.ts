import { BerthError } from "../../actors/error.ts";
import { formatAuthority, type Target } from "./policy.ts";

/** Enough for a command's last words. A guest can be refused without end. */
const keptRefusals = 5;
const loggedRefusals = 100;

const entryFor = (target: Target): string => formatAuthority(target).replace(/:(80|443)$/, "");

export function notAllowed(target: Target): BerthError {
  const entry = entryFor(target);
  const message = `Berth does not let this sandbox reach ${entry.slice(0, 260)}.`;
  return new BerthError("egress-denied", message, { details: { entry } });
}

export function resolvesInside(target: Target, address: string): BerthError {
  const message = `${target.host} resolves to the internal address ${address}, which is not allowed.`;
  const entry = entryFor({ ...target, host: address });
  return new BerthError("egress-denied", message, { details: { entry } });
}

/** A guest chooses the host and an admin pastes the command, so only a plain host gets one. */
export function commandToAllow(repository: string, entry: string): string | undefined {
  const command = `berth repo allow ${repository}`;
  if (/^[a-z0-9][\w.-]{0,252}(:\d+)?$/.test(entry)) return `${command} ${entry}`;
  return /^\[[\da-f:.]+\](:\d+)?$/.test(entry) ? `${command} '${entry}'` : undefined;
}

/** What one sandbox was lately refused. Most programs hide the reason for a refused tunnel. */
export class Refusals {
  readonly #repository: () => string | undefined;
  /** When each text was last given, the latest last. */
  readonly #given = new Map<string, number>();
  #logged = 0;

  constructor(repository: () => string | undefined) {
    this.#repository = repository;
  }

  /** Words a refusal, with the command that lifts it, and remembers it. */
  explain({ code, message, details }: BerthError): string {
    const entry = details?.entry;
    if (typeof entry !== "string") return `${code}: ${message}`;
    const command = commandToAllow(this.#repository() ?? "<repo>", entry);
    const text = `${code}: ${message}${command ? ` An admin allows it with: ${command}` : ""}`;
    this.#given.delete(text);
    this.#given.set(text, performance.now());
    const [oldest = ""] = this.#given.keys();
    if (this.#given.size > keptRefusals) this.#given.delete(oldest);
    return text;
  }

  /** Counts one more line of the server's log. */
  mayLog(): boolean {
    return this.#logged++ < loggedRefusals;
  }

  /** Lines for the stderr of a command that started at this `performance.now()`, and failed. */
  since(startMs: number): string {
    const recent = [...this.#given].filter(([, givenMs]) => givenMs >= startMs);
    return recent.map(([text]) => `berth: ${text}\n`).join("");
  }
}
