import type { Readable } from "node:stream";
import { BerthError } from "../../../actors/error.ts";
import type { Repository } from "../../../machines/repository.ts";
import type { Mirror } from "../../../storage/mirror.ts";
import type { Services } from "../../../workers/services.ts";
import type { Knock, Visitor } from "../door.ts";

/** One request that the git door has admitted. */
export interface Exchange extends Pick<Knock, "request" | "response">, Visitor {
  services: Pick<Services, "actors" | "runner">;
  repository: Repository;
  /** The repository's own. */
  mirror: Mirror;
  /** The URL or path that git was given, before it was led to the door. */
  written: string;
  maxPushMb: number;
  /** Aborts when the guest has gone. */
  signal: AbortSignal;
  /** Checks the bearer again, and answers the thread as it is now. */
  readmit(): Promise<Visitor>;
}

export function begin({ response }: Exchange, type: string): void {
  response.writeHead(200, { "content-type": type, "cache-control": "no-cache" });
}

/** Cancels work that fills the host's disk, or passes the repository's budget. */
export function watchingDisk<Result>(
  { services, repository, signal }: Exchange,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const job = { key: "git door", signal };
  return services.runner.capacity.watch(repository, job, (watched) => work(watched.signal));
}

export async function* atMost(maxBytes: number, body: Readable): AsyncGenerator<Buffer> {
  let bytes = 0;
  for await (const chunk of body.iterator({ destroyOnReturn: false })) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw new BerthError("too-large", `The body is over ${maxBytes} bytes.`);
    yield chunk;
  }
}
