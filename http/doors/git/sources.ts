import { BerthError } from "../../../actors/error.ts";
import { decideSource } from "../../../machines/decide-source.ts";
import type { Repository } from "../../../machines/repository.ts";
import { asUrl } from "../../../workers/runner/in-guest/door-url.ts";
import type { Exchange } from "./exchange.ts";

/** Something that a thread may read, by the URL at which the host reads it. */
export interface Source {
  url: string;
  isOwn: boolean;
  isAnonymous: boolean;
}

type Asked = Pick<Exchange, "repository" | "mirror" | "written">;

/** Undefined if the thread may not read it. */
export function findSource({ repository, mirror, written }: Asked): Source | undefined {
  if (isOwn(written, repository)) return { url: repository.url, isOwn: true, isAnonymous: false };
  const decision = decideSource(written, repository.url, repository);
  if (decision.access === "skipped" || decision.access === "refused") return undefined;
  const { url } = decision;
  const isAnonymous = decision.access === "anonymous";
  // Only one that a commit on the forge has named, or the door would be a way to any public forge.
  if (isAnonymous && !mirror.hasSubmodule(url, true)) return undefined;
  return { url, isOwn: false, isAnonymous };
}

export function requireSource(asked: Asked): Source {
  const source = findSource(asked);
  if (source) return source;
  const { repository, written } = asked;
  throw new BerthError(
    "source-refused",
    `This workspace's repository is ${repository.url}. To let it fetch ${written} too, an admin ` +
      "can add that to the repository's allowSources (--allow-source).",
  );
}

export function requireWritable({ repository, workspace, written }: Exchange): void {
  if (workspace.readonly) {
    const message = "This workspace is read-only, and pushes nothing. Attach without `readonly`.";
    throw new BerthError("push-refused", message);
  }
  if (!isOwn(written, repository)) {
    const message = `${written} is another repository. This thread pushes only to ${repository.url}.`;
    throw new BerthError("push-refused", message);
  }
}

function isOwn(written: string, { url }: Repository): boolean {
  const decision = decideSource(written, url, { url, allowSources: [] });
  return asUrl(written) === asUrl(url).replace(/\/+$/, "") || decision.access === "trusted";
}
