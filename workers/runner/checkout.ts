import { hash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { stripVTControlCharacters } from "node:util";
import { BerthError, toFailure } from "../../actors/error.ts";
import type { Recipe, Repository, Tip } from "../../machines/repository.ts";
import type { Sandbox } from "../../sandbox/contract.ts";
import { berthNode } from "../../sandbox/index.ts";
import type { Mirror } from "../../storage/mirror.ts";
import { type CommandResult, collectOutput } from "./collect-output.ts";
import type { MoveOrder } from "./in-guest/advance.ts";
import { asUrl } from "./in-guest/door-url.ts";
import type { Tasks } from "./in-guest/main.ts";
import { prepareInstall } from "./prepare-install.ts";
import * as scripts from "./scripts.ts";
import { type Mover, move } from "./sources/move.ts";
import { copyHistory } from "./sources/supply.ts";
import { survey } from "./sources/survey.ts";

/** The step on whose behalf the runner works. */
export interface Job {
  /** The same on redelivery, so that a step joins the commands it has already started. */
  key: string;
  signal: AbortSignal;
  onOutput?: (text: string) => void;
}

/** Of a failed command's streams, the end: about a screenful of each. */
const reportedCharacters = 2000;

/** Room for the ids of a hundred thousand LFS files. */
const answerCharacters = 8_000_000;

/** Linux takes no longer variable than 128 KiB. */
const maxVariableBytes = 100_000;

let guestProgram: Promise<string> | undefined;

const stepOfTask: Record<keyof Tasks, string> = {
  spreadTimes: "checkout",
  recordBuilt: "warm",
  leaveSet: "install",
  recordInstalled: "install",
  switchTo: "checkout",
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
    await this.run("clone", "init", scripts.init, { FORMAT, URL: asUrl(url) });
    await this.#become(tip, []);
    await this.inGuest("spreadTimes");
  }

  /** Turns a snapshot's checkout of the commit `from` into what a clone of `tip` would be. */
  async update(tip: Tip, from: string): Promise<void> {
    await this.run("checkout", "forget", scripts.forgetRefs, { URL: asUrl(this.#repository.url) });
    await this.#become(tip, [from]);
  }

  async #become(tip: Tip, have: string[]): Promise<void> {
    await this.receiveWithTags(tip, have);
    await this.switchTo(tip);
  }

  async receiveWithTags(tip: Tip, have: string[]): Promise<void> {
    const tags = [...(await this.#mirror.tags(tip.sha))];
    const packedRefs = tags.map(([name, object]) => `${object} refs/tags/${name}\n`).join("");
    await Promise.all([
      this.receive([tip.sha, ...tags.map(([, object]) => object)], have),
      this.sandbox.write(".git/packed-refs", Buffer.from(packedRefs)),
    ]);
  }

  /** Copies in the history of `want` that a clone of `have` lacks. */
  async receive(want: string[], have: string[]): Promise<void> {
    if (want.every((sha) => have.includes(sha))) return;
    const into = { mirror: this.#mirror, gitDir: ".git" };
    await copyHistory(this.sandbox, into, { want, have }, this.#job.signal);
  }

  /**
   * Checks a branch out over whatever is there, with its submodules and LFS files. Only for a
   * checkout that holds no work.
   */
  async switchTo(tip: Tip, { isLenient = false } = {}): Promise<void> {
    const mover = this.#mover(isLenient);
    const sources = await survey(this.#mirror, this.#repository, tip.sha, mover.options);
    if (sources.length === 0) {
      const env = { REF: tip.ref, SHA: tip.sha };
      const answer = await this.run("checkout", "switch", scripts.switchPlain, env, true);
      if (!answer.includes(scripts.notPlain)) return;
    }
    const task = (order: MoveOrder): Promise<unknown> => this.inGuest("switchTo", order);
    await move({ ...mover, task }, tip, sources);
  }

  /** Moves the branch on from the commit `from`, unless that could cost the thread work. */
  async advance(tip: Tip, from: string): Promise<boolean> {
    const mover = this.#mover(false);
    try {
      const sources = await survey(this.#mirror, this.#repository, tip.sha, mover.options);
      const task = (order: MoveOrder): Promise<unknown> => this.inGuest("advance", order, from);
      return (await move({ ...mover, task }, tip, sources)) === true;
    } catch (error) {
      // The thread may have put something in the way of what is copied in.
      if (/^(file|path)-/.test(toFailure(error).code)) return false;
      throw error;
    }
  }

  async install(recipe: Recipe, variables: Record<string, string> = {}): Promise<void> {
    const { commands } = recipe;
    for (const { what, script, env } of prepareInstall(recipe)) {
      await this.run("install", what, script, { ...variables, ...env });
    }
    if (commands.install) await this.#runCommand("install", commands.install, variables);
  }

  async build({ commands }: Recipe): Promise<void> {
    if (commands.build) await this.#runCommand("build", commands.build);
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
    guestProgram ??= readFile(new URL("./in-guest/main.cjs", import.meta.url), "utf8");
    const task = JSON.stringify([name, ...args]);
    const env: Record<string, string> = { BERTH_PROGRAM: await guestProgram };
    const what = `${name} ${hash("sha256", task).slice(0, 8)}`;
    if (Buffer.byteLength(task) <= maxVariableBytes) env.BERTH_TASK = task;
    else {
      env.BERTH_TASK_FILE = this.temporary(`${name}.json`);
      await this.sandbox.write(env.BERTH_TASK_FILE, Buffer.from(task), { root: "/tmp" });
    }
    // Each thread is slow to start in a sandbox.
    const command = `exec ${berthNode} --v8-pool-size=1 --input-type=commonjs --eval "$BERTH_PROGRAM"`;
    return JSON.parse(await this.run(stepOfTask[name], what, command, env, true));
  }

  /** Runs bash in the checkout, and answers what it printed. A failure is `<step>-failed`. */
  async run(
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
      isQuiet ? answerCharacters : 4 * reportedCharacters,
      isQuiet ? undefined : onOutput,
    );
    if (result.exitCode !== 0) throw failure(step, what, result);
    return result.stdout;
  }

  /** Runs one of the repository's commands. A detected one may be the wrong guess. */
  async #runCommand(step: string, command: string, env?: Record<string, string>): Promise<void> {
    await this.run(step, `\`${command}\``, command, env).catch((error) => {
      const { code, message } = toFailure(error);
      if (code !== `${step}-failed` || step in this.#repository.commands) throw error;
      const advice = `Berth detected this command. An admin can give another, or '' for none, with --${step}.`;
      throw new BerthError(code, `${message}\n${advice}`);
    });
  }

  #mover(isLenient: boolean): Omit<Mover, "task"> {
    const options = { signal: this.#job.signal, onProgress: this.#job.onOutput, isLenient };
    return { sandbox: this.sandbox, repository: this.#repository, options };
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
