import { createReadStream, existsSync } from "node:fs";
import { basename } from "node:path";
import { z } from "zod";
import { BerthError, toFailure } from "../../../actors/error.ts";
import type { Repository } from "../../../machines/repository.ts";
import type { Sandbox } from "../../../sandbox/contract.ts";
import type { Mirror } from "../../../storage/mirror.ts";
import { fetchLfs, lfsFile, type Pointers } from "../../../storage/sources/lfs.ts";
import { redact } from "../../secrets.ts";
import { lfsPath } from "../in-guest/placed.ts";
import { leniently, lfsEndpoint, type Source, type SurveyOptions } from "./survey.ts";

/** Each write waits for the disk, so a few go at once. */
const parallelWrites = 8;

const lacks = z.array(
  z.object({
    gitDir: z.string(),
    have: z.array(z.string().regex(/^[0-9a-f]{40,64}$/)).nullable(),
    lfs: z.array(z.string()),
  }),
);

/** Copies into a git folder the history of `want` that a clone of `have` lacks. */
export async function copyHistory(
  sandbox: Sandbox,
  { mirror, gitDir }: { mirror: Mirror; gitDir: string },
  commits: { want: string[]; have: string[] },
  signal?: AbortSignal,
): Promise<void> {
  const copy = async (files: string[]): Promise<void> => {
    for (const file of files) {
      await sandbox.write(`${gitDir}/objects/pack/${basename(file)}`, createReadStream(file));
    }
  };
  await mirror.withPack(commits, copy, signal);
  const shallow = await mirror.shallow();
  if (shallow) await sandbox.write(`${gitDir}/shallow`, Buffer.from(shallow));
}

/** Gives a guest what it says it lacks, as far as that belongs to these sources. */
export async function supply(
  sandbox: Sandbox,
  repository: Repository,
  sources: Source[],
  answer: unknown,
  options: SurveyOptions,
): Promise<void> {
  const asked = lacks.parse(answer);
  for (const source of sources) {
    const { gitDir, mirror, sha } = source;
    const { have, lfs = [] } = asked.find((lack) => lack.gitDir === gitDir) ?? {};
    if (have) await copyHistory(sandbox, source, { want: [sha], have }, options.signal);

    const lacking = new Set(lfs);
    const pointers = new Map([...(source.pointers ?? [])].filter(([oid]) => lacking.has(oid)));
    if (pointers.size === 0) continue;
    await leniently(options, () => download(source, pointers, repository, options));
    const queue = [...pointers.keys()].filter((oid) => existsSync(lfsFile(mirror, oid))).values();
    const write = async (): Promise<void> => {
      for (const oid of queue) {
        options.signal?.throwIfAborted();
        await sandbox.write(lfsPath(gitDir, oid), createReadStream(lfsFile(mirror, oid)));
      }
    };
    await Promise.all(Array.from({ length: parallelWrites }, write));
  }
}

async function download(
  source: Source,
  pointers: Pointers,
  repository: Repository,
  { signal, onProgress }: SurveyOptions,
): Promise<void> {
  const { mirror } = source;
  const named = await lfsEndpoint(source, repository);
  if (named === null) return;
  const origin = named ?? { url: source.url };
  const access = mirror.access(named?.isAnonymous);
  const options = { signal, onProgress, stallMs: mirror.options.stallMs };
  await fetchLfs(mirror, pointers, origin, { ...options, env: await access(origin.url) }).catch(
    (error) => {
      signal?.throwIfAborted();
      const wayOut = `To keep pointers, an admin can add '!${origin.url}' to allowSources.`;
      throw new BerthError("lfs-failed", redact(`${toFailure(error).message}\n${wayOut}`));
    },
  );
}
