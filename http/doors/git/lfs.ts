import { existsSync } from "node:fs";
import { open } from "node:fs/promises";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import { BerthError, toFailure } from "../../../actors/error.ts";
import type { Mirror } from "../../../storage/mirror.ts";
import {
  fetchLfs,
  type LfsObject,
  lfsFile,
  pointerTo,
  pushLfs,
} from "../../../storage/sources/lfs.ts";
import { doorUrl } from "../../../workers/runner/in-guest/door-url.ts";
import { redact } from "../../../workers/secrets.ts";
import { atMost, begin, type Exchange, watchingDisk } from "./exchange.ts";
import { findSource, requireSource, requireWritable, type Source } from "./sources.ts";

// Git LFS's batch API, with the `basic` transfer. `written` is the LFS server's URL.

export const lfsType = "application/vnd.git-lfs+json";

/** git-lfs asks for a hundred objects at a time. */
const maxBatch = { objects: 1000, bytes: 256 * 1024 };

const batch = z.object({
  operation: z.enum(["download", "upload"]),
  objects: z
    .array(z.object({ oid: z.string().regex(/^[0-9a-f]{64}$/), size: z.int().min(0) }))
    .max(maxBatch.objects),
});

type ObjectError = { code: number; message: string };

export async function serveBatch(exchange: Exchange): Promise<void> {
  const { operation, objects } = await json(atMost(maxBatch.bytes, exchange.request))
    .then((body) => batch.parse(body))
    .catch(() => {
      const message = `This is not an LFS batch of at most ${maxBatch.objects} objects.`;
      throw new BerthError("bad-request", message);
    });
  if (operation === "upload") requireWritable(ownerOf(exchange));
  const errorOf =
    operation === "upload"
      ? (object: LfsObject) => tooLarge(exchange, object)
      : await download(exchange, objects);
  const answers = objects.map((object) => {
    const error = errorOf(object);
    if (error) return { ...object, error };
    const href = doorUrl(`${exchange.written}/objects/${object.oid}/${object.size}`);
    return { ...object, authenticated: true, actions: { [operation]: { href } } };
  });
  begin(exchange, lfsType);
  exchange.response.end(JSON.stringify({ transfer: "basic", objects: answers }));
}

export async function serveObject(exchange: Exchange, { oid }: LfsObject): Promise<void> {
  const { mirror } = storeOf(exchange);
  const file = await open(lfsFile(mirror, oid)).catch(() => {
    throw new BerthError("lfs-failed", "Ask for this object in a batch first.");
  });
  exchange.response.setHeader("content-length", (await file.stat()).size);
  begin(exchange, "application/octet-stream");
  await pipeline(file.createReadStream(), exchange.response);
}

/** Answers once the forge has the object. */
export async function takeObject(exchange: Exchange, object: LfsObject): Promise<void> {
  const { services, repository, mirror, request, response, readmit } = exchange;
  requireWritable(ownerOf(exchange));
  const refusal = tooLarge(exchange, object);
  if (refusal) throw new BerthError("too-large", refusal.message);
  const { url } = repository;
  const access = async () => {
    // The upload may have taken longer than the run.
    await readmit();
    return services.runner.forges.gitEnvironment(url, "write");
  };
  const content = atMost(object.size, request);
  await watchingDisk(exchange, (signal) =>
    pushLfs(mirror, object, content, { url, access, signal }),
  );
  response.end();
}

/** Fetches what the host lacks, and answers how to tell which objects could not be had. */
async function download(
  exchange: Exchange,
  objects: LfsObject[],
): Promise<(object: LfsObject) => ObjectError | undefined> {
  const { mirror, url, endpoint, isAnonymous } = storeOf(exchange);
  const pointers = new Map(objects.map((object) => [object.oid, pointerTo(object)]));
  let message = "";
  await watchingDisk(exchange, async (signal) => {
    const options = { signal, stallMs: mirror.options.stallMs };
    const env = await mirror.access(isAnonymous)(url);
    await fetchLfs(mirror, pointers, { url, endpoint }, { ...options, env });
  }).catch((error) => {
    message = redact(toFailure(error).message);
  });
  return ({ oid }) => (existsSync(lfsFile(mirror, oid)) ? undefined : { code: 404, message });
}

function tooLarge({ maxPushMb }: Exchange, { size }: LfsObject): ObjectError | undefined {
  if (size <= maxPushMb * 1024 ** 2) return undefined;
  return { code: 422, message: `This file is over ${maxPushMb} MB. An admin can raise maxPushMb.` };
}

/** Where an LFS server's objects come from, and the mirror that keeps them. */
function storeOf(exchange: Exchange): Source & { mirror: Mirror; endpoint?: string } {
  const { mirror, repository } = exchange;
  const owner = ownerOf(exchange);
  const source = requireSource(owner);
  const { url, isAnonymous } = source;
  if (repository.allowSources.includes(`!${url}`)) {
    throw new BerthError("source-refused", `An admin has turned off the LFS files of ${url}.`);
  }
  const keeper = mirror.hasSubmodule(url, isAnonymous)
    ? mirror.submodule(url, isAnonymous)
    : mirror;
  const isServerAlone = owner === exchange && !source.isOwn;
  return { ...source, mirror: keeper, endpoint: isServerAlone ? url : undefined };
}

/** The request, as one for the repository that the LFS server belongs to, if it does to one. */
function ownerOf(exchange: Exchange): Exchange {
  const [, written] = exchange.written.match(/^(.+)\/info\/lfs$/s) ?? [];
  if (!written) return exchange;
  // git-lfs adds `.git` to a URL that lacks it, so the repository may go by either name.
  const given = { ...exchange, written };
  const source = findSource(given);
  const isKnown =
    source && (source.isOwn || exchange.mirror.hasSubmodule(source.url, source.isAnonymous));
  return isKnown ? given : { ...exchange, written: written.replace(/\.git$/, "") };
}
