import { BerthError } from "../actors/error.ts";
import { type AgentLink, sandboxStopped } from "./agent-link.ts";
import { type Answer, readAnswers } from "./agent-replies.ts";
import { checkCommand } from "./call-checks.ts";
import type { Command } from "./contract.ts";
import { digestExecId, type ExecLedger } from "./exec-ledger.ts";
import type {
  Bounds,
  CommandRequest,
  ProcessInfo,
  StdinWrite,
  TerminalSize,
} from "./guest/command-wire.ts";
import { encodeMessage } from "./guest/wire.ts";
import type { Listening, ProcessEvent } from "./processes.ts";

export type AgentEvent = (Answer & ProcessEvent) | { type: "started" };

/** The requests to an agent that are about commands. */
export class AgentCommands {
  hasRunCommand = false;
  readonly #link: AgentLink;
  readonly #ledger: ExecLedger;
  /** Commands on their way to the agent. A call about one waits, or it could overtake it. */
  readonly #launching = new Map<string, Promise<unknown>>();

  constructor(link: AgentLink, ledger: ExecLedger) {
    this.#link = link;
    this.#ledger = ledger;
  }

  async *events(
    command: Command | string,
    bounds: Bounds,
    { from, isGlance, signal }: Listening,
  ): AsyncGenerator<AgentEvent, void> {
    const isJoin = typeof command === "string";
    const launch = isJoin ? undefined : { ...checkCommand(command), bounds };
    const id = digestExecId(isJoin ? command : command.execId);
    if (isJoin && !this.#ledger.has(id)) throw unknownExec();
    this.hasRunCommand = true;
    // The connection comes first, so that a sandbox that has died does not use up the id.
    const socket = await this.#link.take();
    const hangUp = (): void => void socket.destroy();
    try {
      signal?.throwIfAborted();
      const answers = readAnswers(socket);
      const isNew = !isJoin && this.#ledger.claim(id);
      if (!isNew) await this.#launching.get(id);
      socket.write(encodeMessage({ op: "exec", id, from, isGlance, ...(isNew && { launch }) }));
      const accepted = answers.next();
      // A launch is heard out, even if its caller has gone.
      if (isNew) this.#launching.set(id, Promise.allSettled([accepted]));
      else signal?.addEventListener("abort", hangUp);
      const { value } = await accepted.finally(() => isNew && this.#launching.delete(id));
      signal?.throwIfAborted();
      signal?.addEventListener("abort", hangUp);
      if (value?.type === "accepted") yield { type: "started" };
      for await (const answer of answers) {
        if (isEvent(answer)) yield answer;
        if (answer.type === "exit" || answer.type === "running") return;
      }
      signal?.throwIfAborted();
      throw this.#link.isReleased ? sandboxStopped() : execLost();
    } finally {
      signal?.removeEventListener("abort", hangUp);
      hangUp();
    }
  }

  async list(): Promise<ProcessInfo[]> {
    return (await this.#ask("processes", { op: "processes" })).processes;
  }

  async signal(execId: string, signal: NodeJS.Signals): Promise<boolean> {
    const id = await this.#launched(execId);
    return (await this.#ask("done", { op: "signal", id, signal })).count > 0;
  }

  async write(execId: string, write: StdinWrite, signal?: AbortSignal): Promise<number> {
    const id = await this.#launched(execId);
    return (await this.#ask("done", { op: "stdin", id, ...write }, signal)).count;
  }

  async resize(execId: string, size: TerminalSize): Promise<void> {
    await this.#ask("done", { op: "resize", id: await this.#launched(execId), ...size });
  }

  async halt(): Promise<number> {
    await Promise.all(this.#launching.values());
    return (await this.#ask("done", { op: "halt" })).count;
  }

  async #launched(execId: string): Promise<string> {
    const id = digestExecId(execId);
    await this.#launching.get(id);
    return id;
  }

  async #ask<Type extends Answer["type"]>(
    type: Type,
    request: CommandRequest,
    signal?: AbortSignal,
  ): Promise<Answer & { type: Type }> {
    const socket = await this.#link.take();
    const hangUp = (): void => void socket.destroy();
    signal?.addEventListener("abort", hangUp);
    try {
      signal?.throwIfAborted();
      socket.write(encodeMessage(request));
      const { value } = await readAnswers(socket).next();
      signal?.throwIfAborted();
      if (value?.type !== type) throw sandboxStopped();
      return value as Answer & { type: Type };
    } finally {
      signal?.removeEventListener("abort", hangUp);
      hangUp();
    }
  }
}

function isEvent(answer: Answer): answer is Answer & ProcessEvent {
  return ["stdout", "stderr", "gap", "exit", "running"].includes(answer.type);
}

function unknownExec(): BerthError {
  return new BerthError("unknown-exec", "This workspace has started no command of that execId.");
}

function execLost(): BerthError {
  return new BerthError(
    "exec-lost",
    "The command's outcome is unknown: its sandbox stopped while it ran, " +
      "or its result is no longer kept. It was not run again. Check what it did, then use a new execId.",
  );
}
