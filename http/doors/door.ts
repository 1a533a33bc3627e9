import type { IncomingMessage, ServerResponse } from "node:http";
import type { BindingContext } from "../../machines/binding/context.ts";
import type { Workspace } from "../../machines/repository.ts";
import type { DoorRequest } from "../../sandbox/index.ts";

/** A thread, as it stands at one command or request. */
export interface Visitor {
  binding: BindingContext;
  /** With its repository's record as it is now. */
  workspace: Workspace;
}

/** One request from a sandbox. All of it is hostile. */
export interface Knock extends Pick<DoorRequest, "callOut"> {
  request: IncomingMessage;
  response: ServerResponse;
  url: URL;
  /** Throws `door-closed` unless the bearer is a live run's, and comes from that run's sandbox. */
  admit(bearer: string | undefined): Promise<Visitor>;
}

/** A service of the host that a run reaches through the egress proxy, and only with its bearer. */
export interface Door {
  /** A name under `berth.internal`, spoken to in plain HTTP. */
  host: string;
  /** What points a command's programs here. It is made for every command, so it must be cheap. */
  environment(bearer: string, visitor: Visitor): Record<string, string>;
  /** What it throws is answered in plain text: 403 for a `BerthError`, or else 502. */
  serve(knock: Knock): Promise<void>;
}

export function bearerOf({ headers }: IncomingMessage): string | undefined {
  return headers.authorization?.match(/^Bearer (\S+)$/i)?.[1];
}
