import { writeFile } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { PassThrough, type Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { BerthError, toFailure } from "../../actors/error.ts";
import { type GitEnvironment, git, inScratch } from "../git.ts";
import type { Mirror } from "../mirror.ts";

/** A ref to move, on condition that it is at `from`; with null, that it is not there. */
interface Lease {
  ref: string;
  from: string | null;
  to: string | null;
}

/** What became of one ref. With `unknown`, the forge may have taken it. */
export type PushOutcome = { kind: "taken" } | { kind: "refused" | "unknown"; reason: string };

/** A few bytes of a pack can stand for gigabytes. */
const unpackingLimits = { memoryBytes: 1024 ** 3, cpuSeconds: 600 };

/** Larger files are streamed, and not searched for deltas. */
const modestMemory = [
  "core.bigFileThreshold=32m",
  "pack.threads=1",
  "pack.windowMemory=128m",
].flatMap((setting) => ["-c", setting]);

/** Of what the forge says beside its verdicts, such as the link that opens a pull request. */
const keptRemarkCharacters = 8000;

export const writeAdvice = "Check that the server's credential may write to it.";

/** Lends a repository that can read the mirror's objects, but keeps its own to itself. */
export function withQuarantine<Result>(
  mirror: Mirror,
  objectFormat: string,
  use: (quarantine: Quarantine) => Promise<Result>,
): Promise<Result> {
  const inFolder = async (folder: string): Promise<Result> => {
    await git(folder, [
      "init",
      "--quiet",
      "--bare",
      "--template=",
      `--object-format=${objectFormat}`,
    ]);
    await writeFile(
      join(folder, "objects/info/alternates"),
      `${resolve(mirror.folder, "objects")}\n`,
    );
    const shallow = await mirror.shallow();
    if (shallow) await writeFile(join(folder, "shallow"), shallow);
    return use(new Quarantine(folder, mirror.options.stallMs));
  };
  // Named for its repository, so that it counts against that disk budget.
  return inScratch(mirror.options.scratch, inFolder, `${basename(mirror.folder)}@`);
}

/** Holds a guest's pack on its way to the forge. The mirror gets it only from there. */
export class Quarantine {
  readonly #folder: string;
  readonly #stallMs: number;

  constructor(folder: string, stallMs: number) {
    this.#folder = folder;
    this.#stallMs = stallMs;
  }

  /** Streams a pack to the disk, and checks each object and all that it points to. */
  async receive(pack: Readable, maxMb: number, signal: AbortSignal): Promise<void> {
    const flags = ["--stdin", "--fix-thin", "--strict", `--max-input-size=${maxMb * 1024 ** 2}`];
    const args = [...modestMemory, "-c", "core.fsync=none", "index-pack", ...flags];
    await git(this.#folder, args, { input: pack, signal, limits: unpackingLimits }).catch(
      (error) => {
        signal.throwIfAborted();
        const { message } = toFailure(error);
        if (!message.includes("exceeds maximum allowed size")) {
          throw new BerthError("push-refused", `git does not accept this pack\n${message}`);
        }
        const advice = "push fewer commits at a time, or have an admin raise maxPushMb";
        throw new BerthError("too-large", `this push is over ${maxMb} MB; ${advice}`);
      },
    );
  }

  async push(
    url: string,
    updates: Lease[],
    { isAtomic, env }: { isAtomic: boolean; env: GitEnvironment },
  ): Promise<{ outcomes: Map<string, PushOutcome>; remarks: string }> {
    const args = [
      ...[
        ...modestMemory,
        "push",
        "--porcelain",
        "--progress",
        isAtomic ? "--atomic" : "--no-atomic",
      ],
      ...["--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no"],
      ...updates.map(({ ref, from }) => `--force-with-lease=${ref}:${from ?? ""}`),
      ...["--", url, ...updates.map(({ ref, to }) => `${to}:${ref}`)],
    ];
    const output = new PassThrough();
    const verdicts = text(output);
    let said = "";
    const onProgress = (words: string): void => {
      said = (said + words).slice(-keptRemarkCharacters);
    };
    const options = { env, output, onProgress, stallMs: this.#stallMs };
    const failure = await git(this.#folder, args, options).catch(
      (error) => toFailure(error).message,
    );
    output.end();

    const rows = (await verdicts).split("\n").map((row) => row.split("\t"));
    const outcomes = updates.map((update): [string, PushOutcome] => {
      const [flag, , summary = ""] = rows.find((row) => row[1]?.endsWith(`:${update.ref}`)) ?? [];
      return [update.ref, outcomeOf(update, flag, summary)];
    });
    const remarks = [...said.matchAll(/^remote: ?(.*?) *\n/gm)].map(([, line]) => `${line}\n`);
    const isUnexplained = outcomes.some(([, { kind }]) => kind === "unknown");
    return {
      outcomes: new Map(outcomes),
      remarks: isUnexplained ? `${failure}\n` : remarks.join(""),
    };
  }
}

/** Reads a row of `git push --porcelain`. */
function outcomeOf({ from }: Lease, flag: string | undefined, summary: string): PushOutcome {
  if (flag === undefined || summary.startsWith("[remote failure]")) {
    return { kind: "unknown", reason: `Berth could not push to the forge. ${writeAdvice}` };
  }
  // Git calls a new branch up to date if somebody else has just made it at the same commit.
  if (summary.endsWith("(stale info)") || (flag === "=" && from === null)) {
    return { kind: "refused", reason: "the branch changed on the forge meanwhile; fetch first" };
  }
  if (flag !== "!") return { kind: "taken" };
  return {
    kind: "refused",
    reason: `the forge refused it: ${summary.match(/\((.*)\)$/)?.[1] ?? summary}`,
  };
}
