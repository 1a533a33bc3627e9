import type { Socket } from "node:net";
import { BerthError } from "../actors/error.ts";
import type { Suspension } from "./suspension.ts";

/** An agent that keeps a call waiting for a connection this long is taken for dead. */
const silenceLimitMs = 60_000;

interface Waiter {
  resolve(socket: Socket): void;
  reject(error: BerthError): void;
}

/**
 * The connections of one guest agent. The agent dials and the host listens, so the host never
 * opens a path that a guest could have replaced.
 */
export class AgentLink {
  /** Resolves at the agent's first connection, or when the link closes without one. */
  readonly settled: Promise<void>;
  /** Resolves when the link takes no more calls. */
  readonly closed: Promise<void>;
  /** Whether the server let go of a sandbox that runs on. */
  isReleased = false;
  readonly #idle = new Set<Socket>();
  readonly #open = new Set<Socket>();
  readonly #waiters: Waiter[] = [];
  #settle: () => void = () => {};
  #markClosed: () => void = () => {};
  #silence: NodeJS.Timeout | undefined;
  #isClosed = false;
  readonly #suspension: Suspension;

  constructor(suspension: Suspension) {
    this.#suspension = suspension;
    this.settled = new Promise((resolve) => {
      this.#settle = resolve;
    });
    this.closed = new Promise((resolve) => {
      this.#markClosed = resolve;
    });
    this.#expectConnection();
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  accept(socket: Socket): void {
    if (this.#isClosed) return void socket.destroy();
    this.#settle();
    this.#open.add(socket);
    socket.once("close", () => {
      this.#open.delete(socket);
      // The agent gives up an idle connection only by dying.
      if (this.#idle.delete(socket)) this.refuseCalls();
    });
    const waiter = this.#waiters.shift();
    if (waiter) waiter.resolve(socket);
    else this.#idle.add(socket);
    clearTimeout(this.#silence);
    this.#silence = undefined;
    if (this.#waiters.length > 0) this.#expectConnection();
  }

  /** A connection for one call. The caller destroys it. */
  async take(): Promise<Socket> {
    if (this.#isClosed) throw sandboxStopped();
    const release = this.#suspension.hold();
    const [idle] = this.#idle;
    if (idle) this.#idle.delete(idle);
    else this.#expectConnection();
    const socket =
      idle ??
      (await new Promise<Socket>((resolve, reject) => this.#waiters.push({ resolve, reject })));
    return socket.once("close", release);
  }

  close(): void {
    this.refuseCalls();
    for (const socket of this.#open) socket.destroy();
  }

  /** Calls in flight still read what the agent sent before it died. */
  refuseCalls(): void {
    this.#isClosed = true;
    this.#suspension.end();
    this.#markClosed();
    this.#settle();
    clearTimeout(this.#silence);
    for (const waiter of this.#waiters.splice(0)) waiter.reject(sandboxStopped());
  }

  #expectConnection(): void {
    this.#silence ??= setTimeout(() => {
      if (this.#suspension.wasFrozenWithin(silenceLimitMs)) this.#silence?.refresh();
      else this.close();
    }, silenceLimitMs);
  }
}

export function sandboxStopped(): BerthError {
  return new BerthError("sandbox-stopped", "The sandbox stopped during the call. Try again.");
}
