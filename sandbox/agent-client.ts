import type { Socket } from "node:net";
import { type Duplex, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { BerthError } from "../actors/error.ts";
import { AgentCommands } from "./agent-commands.ts";
import { type AgentLink, sandboxStopped } from "./agent-link.ts";
import { type Answer, readAnswers } from "./agent-replies.ts";
import { checkPath } from "./call-checks.ts";
import type { FileOptions } from "./contract.ts";
import type { ExecLedger } from "./exec-ledger.ts";
import type { Bounds } from "./guest/command-wire.ts";
import { guestPaths } from "./guest/layout.ts";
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

  async read(path: string, { root = guestPaths.workspace }: FileOptions = {}): Promise<Readable> {
    const { socket, answers } = await this.#open({ op: "read", path: checkPath(path), root });
    async function* content(): AsyncGenerator<Buffer, void> {
      for await (const answer of answers) {
        if (answer.type === "done") return;
        if (answer.type === "data") yield answer.data;
      }
      throw sandboxStopped();
    }
    return Readable.from(content(), { objectMode: false }).once("close", () => socket.destroy());
  }

  async write(
    path: string,
    content: Readable | Buffer,
    { root = guestPaths.workspace }: FileOptions = {},
  ): Promise<number> {
    const source = Buffer.isBuffer(content) ? Readable.from([content]) : content;
    // A source that fails before it is read must not take the process down.
    source.on("error", () => {});
    const { socket, answers } = await this.#open({ op: "write", path: checkPath(path), root });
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
