import { hash } from "node:crypto";
import { createReadStream } from "node:fs";
import { basename } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { BerthError } from "../../actors/error.ts";
import type { Recipe, Repository, Tip } from "../../machines/repository.ts";
import type { Sandbox } from "../../sandbox/contract.ts";
import type { Mirror } from "../../storage/mirror.ts";
import { type CommandResult, collectOutput } from "./collect-output.ts";
import type { Tasks } from "./in-guest/main.ts";
import { prepareInstall } from "./prepare-install.ts";
import * as scripts from "./scripts.ts";

/** The step on whose behalf the runner works. */
export interface Job {
  /** The same on redelivery, so that a step joins the commands it has already started. */
  key: string;
  signal: AbortSignal;
  onOutput?: (text: string) => void;
}

/** Of a failed command's streams, the end: about a screenful of each. */
const reportedCharacters = 2000;

const guestProgram = new URL("./in-guest/main.cjs", import.meta.url);

const stepOfTask: Record<keyof Tasks, string> = {
  spreadTimes: "checkout",
  recordBuilt: "warm",
  advance: "advance",
  salvage: "salvage",
  restore: "restore",
};

/** What Berth itself does in the checkout at a sandbox's `/workspace`. */
export class Checkout {
  readonly sandbox: Sandbox;
  readonly #mirror: Mirror;
  readonly #repository: Repository;
  readonly #job: Job;

  constructor(sandbox: Sandbox, mirror: Mirror, repository: Repository, job: Job) {
    this.sandbox = sandbox;
    this.#mirror = mirror.expect(repository.url);
    this.#repository = repository;
    this.#job = job;
  }

  /** Makes an empty `/workspace` a clone of one branch, with its history and tags. */
  async clone(tip: Tip): Promise<void> {
    const { url } = this.#repository;
    const FORMAT = tip.sha.length === 64 ? "sha256" : "sha1";
    await this.#run("clone", "init", scripts.init, { FORMAT, URL: url });
    await this.#become(tip, []);
    await this.inGuest("spreadTimes");
  }

  /** Turns a snapshot's checkout of the commit `from` into what a clone of `tip` would be. */
  async update(tip: Tip, from: string): Promise<void> {
    await this.#run("checkout", "forget", scripts.forgetRefs, { URL: this.#repository.url });
    await this.#become(tip, [from]);
  }

  async #become(tip: Tip, have: string[]): Promise<void> {
    const tags = [...(await this.#mirror.tags(tip.sha))];
    await this.receive([tip.sha, ...tags.map(([, object]) => object)], have);
    const packedRefs = tags.map(([name, object]) => `${object} refs/tags/${name}\n`).join("");
    await this.sandbox.write(".git/packed-refs", Buffer.from(packedRefs));
    await this.switchTo(tip);
  }

  /** Copies in the history of `want` that a clone of `have` lacks. */
  async receive(want: string[], have: string[]): Promise<void> {
    if (want.every((sha) => have.includes(sha))) return;
    const copy = async (files: string[]): Promise<void> => {
      for (const file of files) {
        await this.sandbox.write(`.git/objects/pack/${basename(file)}`, createReadStream(file));
      }
    };
    await this.#mirror.withPack({ want, have }, copy, this.#job.signal);
    const shallow = await this.#mirror.shallow();
    if (shallow) await this.sandbox.write(".git/shallow", Buffer.from(shallow));
  }

  /** Checks a branch out over whatever is there. Only for a checkout that holds no work. */
  async switchTo({ ref, sha }: Tip): Promise<void> {
    await this.#run("checkout", "switch", scripts.switchBranch, { REF: ref, SHA: sha });
  }

  async install(recipe: Recipe): Promise<void> {
    const { commands } = recipe;
    for (const { what, script, env } of prepareInstall(recipe)) {
      await this.#run("install", what, script, env);
    }
    if (commands.install) await this.#run("install", `\`${commands.install}\``, commands.install);
  }

  async build({ commands }: Recipe): Promise<void> {
    if (commands.build) await this.#run("build", `\`${commands.build}\``, commands.build);
  }

  /** A path in the sandbox that is this job's alone, so that nothing of the thread's is in the way. */
  temporary(name: string): string {
    return `/tmp/.berth-${hash("sha256", this.#job.key).slice(0, 16)}-${name}`;
  }

  /** Calls a function of `in-guest/` inside the sandbox. Its result is the guest's word. */
  async inGuest<Name extends keyof Tasks>(
    name: Name,
    ...args: Parameters<Tasks[Name]>
  ): Promise<unknown> {
    const program = this.temporary(`${name}.cjs`);
    await this.sandbox.write(program, createReadStream(guestProgram), { root: "/tmp" });
    const env = { BERTH_TASK: JSON.stringify([name, ...args]) };
    const step = stepOfTask[name];
    return JSON.parse(await this.#run(step, name, `node ${program}`, env, true));
  }

  async #run(
    step: string,
    what: string,
    command: string,
    env: Record<string, string> = {},
    isQuiet = false,
  ): Promise<string> {
    const { key, signal, onOutput } = this.#job;
    const timeoutMs = this.#repository.provisioningTimeoutMs;
    const execId = `${key} ${step} ${what.slice(0, 40)}`;
    const ignoresDiskLimit = step !== "install" && step !== "build";
    const events = this.sandbox.exec({ command, env, timeoutMs, execId, ignoresDiskLimit }, signal);
    const result = await collectOutput(
      events,
      4 * reportedCharacters,
      isQuiet ? undefined : onOutput,
    );
    if (result.exitCode !== 0) throw failure(step, what, result);
    return result.stdout;
  }
}

function failure(step: string, what: string, result: CommandResult): BerthError {
  const ending = result.timedOut ? "ran out of time" : `exited with ${result.exitCode}`;
  const streams = (["stdout", "stderr"] as const).map((name) => {
    const end = stripVTControlCharacters(result[name]).trimEnd().slice(-reportedCharacters);
    return end === "" ? `${name} is empty.` : `The end of ${name}:\n${end}`;
  });
  const summary = `The ${step} step failed: ${what} ${ending}.`;
  return new BerthError(`${step}-failed`, [summary, ...streams].join("\n"));
}
