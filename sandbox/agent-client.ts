import type { Socket } from "node:net";
import { type Duplex, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { BerthError } from "../actors/error.ts";
import { AgentCommands } from "./agent-commands.ts";
import { type AgentLink, sandboxStopped } from "./agent-link.ts";
import { type Answer, readAnswers } from "./agent-replies.ts";
import { checkPath } from "./call-checks.ts";
import type { FileQuery, WriteOptions } from "./contract.ts";
import type { ExecLedger } from "./exec-ledger.ts";
import type { Bounds } from "./guest/command-wire.ts";
import {
  encodeFrame,
  encodeMessage,
  type LimitName,
  type Request,
  rehearsalId,
} from "./guest/wire.ts";
import { maxPortConnections, portConnection } from "./port-connection.ts";

const contentFrameBytes = 1024 * 1024;

type Answers = AsyncGenerator<Answer, void>;

/** A sandbox's calls, as requests to its agent. */
export class AgentClient {
  readonly #link: AgentLink;
  readonly commands: AgentCommands;
  #portConnections = 0;

  constructor(link: AgentLink, ledger: ExecLedger) {
    this.#link = link;
    this.commands = new AgentCommands(link, ledger);
  }

  running(): Promise<number> {
    return this.#call({ op: "running" });
  }

  async isQuiet(): Promise<boolean> {
    return (await this.#call({ op: "active" })) === 0;
  }

  enforce(limit: LimitName): Promise<number> {
    return this.#call({ op: "enforce", limit });
  }

  async askFiles(query: FileQuery): Promise<Readable> {
    checkPath(query.path);
    const { socket, answers } = await this.#open({ op: "files", query });
    // Not `Readable.from`, which cannot be destroyed while it waits, as a watch does for long.
    return new Readable({
      read() {
        answers.next().then(
          ({ value }) => {
            if (value?.type === "data" && value.data.length > 0) this.push(value.data);
            else if (value?.type === "done") this.push(null);
            else this.destroy(sandboxStopped());
          },
          (error) => this.destroy(error),
        );
      },
      destroy(error, done) {
        socket.destroy();
        done(error);
      },
    });
  }

  async write(
    path: string,
    content: Readable | Buffer,
    { root, mode, isArchive }: WriteOptions = {},
  ): Promise<number> {
    const source = Buffer.isBuffer(content) ? Readable.from([content]) : content;
    // A source that fails before it is read must not take the process down.
    source.on("error", () => {});
    const write = { path: checkPath(path), root, mode, isArchive };
    const { socket, answers } = await this.#open({ op: "write", write });
    let sourceFailure: unknown;
    pipeline(source, frameContent, socket, { end: false }).catch((error) => {
      if (socket.writable) sourceFailure = error;
      socket.destroy();
    });
    try {
      return (await expect("done", answers)).count;
    } catch (error) {
      throw sourceFailure ?? error;
    } finally {
      socket.destroy();
    }
  }

  async connect(port: number): Promise<Duplex> {
    if (this.#portConnections >= maxPortConnections) {
      const message = `This workspace's previews have ${maxPortConnections} connections. Close some.`;
      throw new BerthError("overloaded", message);
    }
    this.#portConnections++;
    const release = (): void => void this.#portConnections--;
    const { socket, answers } = await this.#open({ op: "connect", port }).catch((error) => {
      release();
      throw error;
    });
    return portConnection(socket, answers).once("close", release);
  }

  async bridge(targets: readonly string[]): Promise<void> {
    await this.#call({ op: "bridge", targets });
  }

  async rehearse(bounds: Bounds): Promise<void> {
    if (this.commands.hasRunCommand) return;
    const launch = { command: "echo", env: {}, timeoutMs: 10_000, bounds };
    const { answers } = await this.#open({ op: "exec", id: rehearsalId, launch });
    for await (const _ of answers);
  }

  /** Asks the agent to exit, which ends the sandbox in good order. */
  async shutDown(): Promise<void> {
    (await this.#link.take()).write(encodeMessage({ op: "stop" }));
  }

  async #call(request: Request): Promise<number> {
    const socket = await this.#link.take();
    socket.write(encodeMessage(request));
    const closed = new Promise((resolve) => socket.once("close", resolve));
    const { count } = await expect("done", readAnswers(socket)).finally(() => socket.destroy());
    // The suspension hears of the call's end before the caller does.
    await closed;
    return count;
  }

  async #open(request: Request): Promise<{ socket: Socket; answers: Answers }> {
    const socket = await this.#link.take();
    socket.write(encodeMessage(request));
    const answers = readAnswers(socket);
    await expect("accepted", answers);
    return { socket, answers };
  }
}

async function expect<Type extends Answer["type"]>(
  type: Type,
  answers: Answers,
): Promise<Answer & { type: Type }> {
  const { value } = await answers.next();
  if (value?.type === type) return value as Answer & { type: Type };
  await answers.return();
  throw sandboxStopped();
}

async function* frameContent(chunks: AsyncIterable<Buffer | string>): AsyncGenerator<Buffer, void> {
  for await (const chunk of chunks) {
    const bytes = typeof chunk === "string" ? Buffer.from(chunk) : chunk;
    for (let start = 0; start < bytes.length; start += contentFrameBytes) {
      yield encodeFrame("data", bytes.subarray(start, start + contentFrameBytes));
    }
  }
  yield encodeMessage({});
}
