import { BerthError, toFailure } from "../../actors/error.ts";
import type { GitEnvironment, GitOptions } from "../git.ts";
import { BareClone, unreachable } from "./bare-clone.ts";

export interface FollowerOptions {
  scratch: string;
  /** What lets git read a URL. */
  access(url: string): Promise<GitEnvironment>;
  /** A transfer may take any time, but not this long without a sign of life. */
  stallMs: number;
}

export type Watch = Pick<GitOptions, "signal" | "onProgress">;

/** Keeps a bare clone in line with its origin, one change at a time, and mends it. */
export class Follower {
  /** Where to clone from if the folder cannot say. */
  url: string | undefined;
  readonly #clone: BareClone;
  readonly #options: FollowerOptions;
  readonly #onChange: () => void;
  readonly #closing = new AbortController();
  #lastChange: Promise<unknown> = Promise.resolve();
  #nextFetch: Promise<void> | undefined;
  #mending: Promise<void> | undefined;
  /** Whether a git may have been killed in the folder, by this server or the last. */
  #isLittered = true;

  constructor(folder: string, options: FollowerOptions, onChange: () => void) {
    this.#clone = new BareClone(folder, options.scratch);
    this.#options = options;
    this.#onChange = onChange;
  }

  /** Clones or fetches, and follows the origin's HEAD. */
  sync(url: string, watch: Watch): Promise<void> {
    this.url = url;
    return this.#change(watch, async (options, current) => {
      if ((await this.#update(current, options)) === "cloned") return;
      const head = await this.#clone.originHead(current, options).catch((error) => {
        throw unreachable("fetch-failed", `fetch from ${current}`, error, options);
      });
      if (head) await this.#clone.setHead(head);
    });
  }

  /** Resolves once a fetch that began after this call has ended. Callers who wait share one. */
  fetch(): Promise<void> {
    if (this.#nextFetch) return this.#nextFetch;
    const fetched = this.#lastChange.then(() => {
      this.#nextFetch = undefined;
      return this.#change({}, (options, url) => this.#update(url, options).then(() => {}));
    });
    this.#nextFetch = fetched;
    return fetched;
  }

  /** Asks for a commit by name, and, since not every server allows that, for every ref. */
  fetchCommit(sha: string, watch: Watch): Promise<void> {
    return this.#change(watch, (options) =>
      this.#clone
        .fetch(options, [`${sha}:refs/pinned/${sha}`])
        .catch(() => this.#clone.fetch(options, ["+refs/*:refs/others/*"])),
    );
  }

  /** Clones anew if the folder is gone or damaged. */
  mend(): Promise<void> {
    this.#mending ??= this.#change({}, async (options, url) => {
      if (!(await this.#clone.isSound(options.signal))) await this.#clone.replace(url, options);
    }).finally(() => {
      this.#mending = undefined;
    });
    return this.#mending;
  }

  /** Ends the change under way, and refuses any other. */
  async close(): Promise<void> {
    this.#closing.abort(new BerthError("not-onboarded", "This repository was offboarded."));
    await this.#lastChange;
  }

  async #update(url: string, options: GitOptions): Promise<"fetched" | "cloned"> {
    const clone = this.#clone;
    const known = await clone.url();
    const blame = (error: unknown): never => {
      throw unreachable("fetch-failed", `fetch from ${url}`, error, options);
    };
    try {
      if (known !== undefined) {
        if (known !== url) await clone.setUrl(url);
        await clone.fetch(options);
        return "fetched";
      }
    } catch (error) {
      const { code, message } = toFailure(error);
      if (code === "git-stalled") blame(error);
      // Only if the origin answers is the mirror worth the cost of a check.
      await clone.originHead(url, options).catch(() => blame(error));
      if (!message.includes("mismatched algorithms") && (await clone.isSound(options.signal))) {
        await clone.clearLeftovers();
        await clone.fetch(options).catch(blame);
        return "fetched";
      }
    }
    await clone.replace(url, options);
    return "cloned";
  }

  #change<Result>(
    watch: Watch,
    work: (options: GitOptions, url: string) => Promise<Result>,
  ): Promise<Result> {
    const result = this.#lastChange.then(async () => {
      const signal = AbortSignal.any([this.#closing.signal, watch.signal ?? []].flat());
      signal.throwIfAborted();
      this.url ??= await this.#clone.url();
      if (this.url === undefined) {
        const message = "The repository's mirror is gone. The next refresh clones it again.";
        throw new BerthError("fetch-failed", message);
      }
      const { access, stallMs } = this.#options;
      const options = { ...watch, signal, stallMs, env: await access(this.url) };
      if (this.#isLittered) await this.#clone.clearLeftovers();
      this.#isLittered = true;
      const value = await work(options, this.url).finally(this.#onChange);
      this.#isLittered = false;
      return value;
    });
    this.#lastChange = result.catch(() => {});
    return result;
  }
}
