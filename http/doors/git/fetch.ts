import { existsSync } from "node:fs";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { type GitOptions, git } from "../../../storage/git.ts";
import type { Mirror } from "../../../storage/mirror.ts";
import { atMost, begin, type Exchange, watchingDisk } from "./exchange.ts";
import { flushPacket, packet } from "./pkt-line.ts";
import { requireSource } from "./sources.ts";

/** As in git's own HTTP server: room for 200,000 wants and haves. */
const maxRequestBytes = 10 * 1024 * 1024;

const uploadPack = [
  ...["refs/pinned", "refs/others"].flatMap((refs) => ["-c", `uploadpack.hideRefs=${refs}`]),
  // A submodule may be pinned to a commit that no branch holds.
  ...["-c", "uploadpack.allowAnySHA1InWant=true"],
  ...["upload-pack", "--stateless-rpc"],
];

/** The first request of a fetch. It brings the mirror up to date, which serves all the others. */
export async function advertiseFetch(exchange: Exchange): Promise<void> {
  const mirror = await mirrorFor(exchange);
  await (mirror === exchange.mirror ? mirror.fetch() : followSource(exchange, mirror));
  const env = protocolOf(exchange);
  const options: GitOptions = { env, encoding: "latin1", signal: exchange.signal };
  const refs = await mirror.read([...uploadPack, "--advertise-refs", "."], options);
  const service = [packet("# service=git-upload-pack\n"), flushPacket];
  const heading = env.GIT_PROTOCOL === "version=2" ? [] : service;
  begin(exchange, "application/x-git-upload-pack-advertisement");
  exchange.response.end(Buffer.concat([...heading, Buffer.from(refs, "latin1")]));
}

export async function serveFetch(exchange: Exchange): Promise<void> {
  const { request, response, signal } = exchange;
  const { folder, options } = await mirrorFor(exchange);
  const isZipped = /^(x-)?gzip$/.test(request.headers["content-encoding"] ?? "");
  const body = isZipped ? pipeline(request, createGunzip(), () => {}) : request;
  begin(exchange, "application/x-git-upload-pack-result");
  const streams = { input: Readable.from(atMost(maxRequestBytes, body)), output: response };
  const limits = { signal, stallMs: options.stallMs };
  // When it fails, it has told the client why.
  await git(folder, [...uploadPack, "."], {
    ...streams,
    ...limits,
    env: protocolOf(exchange),
  }).catch(() => {});
  response.end();
}

async function mirrorFor(exchange: Exchange): Promise<Mirror> {
  const { mirror, signal } = exchange;
  const { url, isOwn, isAnonymous } = requireSource(exchange);
  return isOwn ? mirror : mirror.existingSubmodule(url, isAnonymous, signal);
}

/** Under a wildcard in `allowSources`, it is the guest who chooses how much the host clones. */
async function followSource(exchange: Exchange, mirror: Mirror): Promise<void> {
  const { services, repository } = exchange;
  const { url } = requireSource(exchange);
  if (!existsSync(mirror.folder)) await services.runner.capacity.checkSpent(repository);
  await watchingDisk(exchange, (signal) => mirror.sync(url, { signal }));
}

function protocolOf({ request }: Exchange): { GIT_PROTOCOL: string | undefined } {
  return { GIT_PROTOCOL: String(request.headers["git-protocol"]).match(/\bversion=[12]\b/)?.[0] };
}
