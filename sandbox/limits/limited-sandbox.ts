import { type Duplex, Readable } from "node:stream";
import { BerthError } from "../../actors/error.ts";
import type { AgentClient } from "../agent-client.ts";
import type {
  Command,
  CommandEvent,
  FileOptions,
  FileQuery,
  Sandbox,
  WriteOptions,
} from "../contract.ts";
import type { Refusals } from "../egress/refusals.ts";
import { killedExitCode, type LimitName } from "../guest/wire.ts";
import type { Listening, ProcessEvent, Processes } from "../processes.ts";
import type { LimitWatch } from "./limit-watch.ts";
import { explainLimit } from "./limits.ts";

/** A sandbox whose commands run under its limits, and whose results say when one was met. */
export class LimitedSandbox implements Sandbox {
  readonly processes: Processes;
  readonly #client: AgentClient;
  readonly #watch: LimitWatch;
  readonly #refusals: Refusals;

  constructor(client: AgentClient, watch: LimitWatch, refusals: Refusals) {
    this.#client = client;
    this.#watch = watch;
    this.#refusals = refusals;
    const { commands } = client;
    this.processes = {
      events: (command, listening) => this.#events(command, listening),
      list: commands.list.bind(commands),
      signal: commands.signal.bind(commands),
      write: commands.write.bind(commands),
      resize: commands.resize.bind(commands),
      halt: commands.halt.bind(commands),
    };
  }

  async *exec(command: Command, signal?: AbortSignal): AsyncGenerator<CommandEvent, void> {
    for await (const event of this.#events(command, { signal })) {
      if (event.type !== "started" && event.type !== "running") yield event;
    }
  }

  async *#events(
    command: Command | string,
    listening: Listening = {},
  ): AsyncGenerator<ProcessEvent, void> {
    const { disk, limits } = this.#watch;
    const startMs = performance.now();
    const isExempt = typeof command !== "string" && command.ignoresDiskLimit;
    const endExemption = isExempt ? disk.exempt() : undefined;
    if (!endExemption) await disk.settle();
    const bounds = {
      processes: limits.sandboxProcesses,
      isOverDisk: !endExemption && !!disk.excess,
    };
    try {
      for await (const event of this.#client.commands.events(command, bounds, listening)) {
        if (event.type !== "exit") {
          yield event;
          continue;
        }
        const { backgroundLimit, stderrBytes, ...exit } = event;
        if (!endExemption) await disk.settle({ mayHaveShrunk: true });
        let notices = exit.exitCode === 0 ? "" : this.#refusals.since(startMs);
        notices += this.#notice("a background process was killed", backgroundLimit);
        if (exit.limit) notices += this.#notice("the command was killed", exit.limit);
        else if (!endExemption) notices += this.#notice("large writes fail", disk.excess);
        // A caller who resumes past the command's own stderr has had them.
        if (notices && (listening.from?.stderr ?? 0) <= stderrBytes) yield onStderr(notices);
        yield exit;
      }
    } catch (error) {
      const limit = (error as BerthError).code === "exec-lost" && this.#watch.fatalLimit();
      if (!limit) throw error;
      yield onStderr(this.#notice("every process was killed", limit));
      yield { type: "exit", exitCode: killedExitCode, timedOut: false, limit };
    } finally {
      endExemption?.();
    }
  }

  connect(port: number): Promise<Duplex> {
    return this.#client.connect(port);
  }

  rehearse(): Promise<void> {
    return this.#client.rehearse({
      processes: this.#watch.limits.sandboxProcesses,
      isOverDisk: false,
    });
  }

  async kill(execId: string): Promise<void> {
    await this.processes.signal(execId, "SIGKILL");
  }

  running(): Promise<number> {
    return this.#client.running();
  }

  read(path: string, options?: FileOptions): Promise<Readable> {
    return this.#client.askFiles({ ask: "read", path, root: options?.root });
  }

  async askFiles(query: FileQuery): Promise<Readable> {
    const answer = await this.#client.askFiles(query);
    if (query.ask === "remove") await this.#watch.disk.settle({ mayHaveShrunk: true });
    return answer;
  }

  async write(path: string, content: Readable | Buffer, options?: WriteOptions): Promise<number> {
    const { disk, limits } = this.#watch;
    if (!options?.checksDiskLimit) {
      return this.#client.write(path, content, options).finally(disk.exempt());
    }
    const refuseIfOver = (): void => {
      if (!disk.excess) return;
      const reason = explainLimit(disk.excess, limits);
      throw new BerthError("file-refused", `Cannot write ${JSON.stringify(path)}: ${reason}`);
    };
    async function* withinLimit(): AsyncGenerator<Buffer, void> {
      for await (const chunk of Buffer.isBuffer(content) ? [content] : content) {
        await disk.settle();
        refuseIfOver();
        yield chunk;
      }
    }
    await disk.settle({ mayHaveShrunk: true });
    refuseIfOver();
    return this.#client.write(path, Readable.from(withinLimit(), { objectMode: false }), options);
  }

  #notice(what: string, limit: LimitName | undefined): string {
    return limit ? `berth: ${what}, since ${explainLimit(limit, this.#watch.limits)}\n` : "";
  }
}

const onStderr = (text: string): CommandEvent => ({ type: "stderr", data: Buffer.from(text) });
