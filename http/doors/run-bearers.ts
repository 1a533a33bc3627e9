import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { readFile, rename, writeFile } from "node:fs/promises";
import type { BindingContext, Thread } from "../../machines/binding/context.ts";
import { isOtherRun, runEnd } from "../../machines/binding/decide-removal.ts";

const keyBytes = 32;

/**
 * A bearer names its thread, and signs the thread's workspace and run. So none is stored, each
 * outlives a restart, and none needs to be revoked: it stops matching when the binding moves on.
 */
export class RunBearers {
  readonly key: Buffer;

  constructor(key: Buffer) {
    this.key = key;
  }

  /** The key is kept in that file, since commands outlive the server. */
  static async open(path: string): Promise<RunBearers> {
    const kept = await readFile(path).catch(() => undefined);
    if (kept?.length === keyBytes) return new RunBearers(kept);
    const key = randomBytes(keyBytes);
    await writeFile(`${path}.draft`, key, { mode: 0o600, flush: true });
    await rename(`${path}.draft`, path);
    return new RunBearers(key);
  }

  /** A caller who names a run that is over, or has been replaced, gets one that opens nothing. */
  issue(binding: BindingContext, runId: string | undefined, now: number): string {
    const { run } = binding;
    const isOver = run && runId !== undefined && (isOtherRun(run, runId) || now >= runEnd(binding));
    return this.#sign(binding, isOver ? "never" : termOf(binding, now));
  }

  /** The thread that a bearer claims to be of. */
  threadOf(bearer: string): Thread | undefined {
    const [, name = ""] = bearer.match(/^berth\.([\w-]{1,2000})\.[\w-]+$/) ?? [];
    const text = Buffer.from(name, "base64url").toString();
    const [, resource, threadKey] = text.match(/^(\S+) (.+)$/) ?? [];
    return resource && threadKey ? { resource, threadKey } : undefined;
  }

  isLive(bearer: string, binding: BindingContext, now: number): boolean {
    const given = Buffer.from(bearer);
    const live = Buffer.from(this.#sign(binding, termOf(binding, now)));
    return given.length === live.length && timingSafeEqual(given, live);
  }

  #sign({ resource, threadKey, workspace }: BindingContext, term: string): string {
    const name = `${resource} ${threadKey}`;
    const signature = createHmac("sha256", this.key)
      .update(JSON.stringify([name, workspace?.id, term]))
      .digest("base64url");
    return `berth.${Buffer.from(name).toString("base64url")}.${signature}`;
  }
}

/** The time before a thread's first run, each run, and the time after each, have a bearer each. */
function termOf(binding: BindingContext, now: number): string {
  if (!binding.run) return "before";
  return `${now < runEnd(binding) ? "during" : "after"} ${binding.run.id}`;
}
