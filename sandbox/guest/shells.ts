import { constants, openSync, unlinkSync, writeSync } from "node:fs";
import { createServer, Socket } from "node:net";
import { guestPaths } from "./layout.ts";
import { ProcessGroup } from "./process-group.ts";
import type { Launch, StreamName } from "./wire.ts";

/** The launcher's two pipes. */
const descriptors = { orders: 3, exits: 4 };

/** With two, one starts up while the other serves, which keeps commands quick back to back. */
const spareShellCount = 2;

/** A bash that has started, as the commands' user, and waits for its one command. */
export interface Shell {
  group: ProcessGroup;
  /** The read ends of its output pipes, not blocking. */
  pipes: Record<StreamName, number>;
  exitCode: Promise<number>;
  /** Resolves to false if the shell died before it had the command, which then never ran. */
  run(launch: Launch): Promise<boolean>;
}

const spares: Shell[] = [];
const takers: ((shell: Shell) => void)[] = [];
const exitListeners = new Map<number, (exitCode: number) => void>();

/** Starts the first shells, and resolves once one of them waits. */
export function startShells(): Promise<void> {
  hearExits();
  return new Promise((resolve) => {
    createServer({ allowHalfOpen: true }, (socket) => {
      socket.on("error", () => {});
      socket.once("data", (greeting) => {
        const [pid = 0, group = 0] = greeting.toString().split(" ").map(Number);
        offer(adopt(pid, new ProcessGroup(group), socket));
        resolve();
      });
    }).listen(guestPaths.shellSocket, () => order(spareShellCount));
  });
}

export function takeShell(): Promise<Shell> {
  // The replacement is ordered after the command is on its way, since they compete for a core.
  setImmediate(order, 1);
  const spare = spares.shift();
  return spare ? Promise.resolve(spare) : new Promise((resolve) => takers.push(resolve));
}

function order(count: number): void {
  writeSync(descriptors.orders, Uint32Array.from({ length: count }, ProcessGroup.reserve));
}

function offer(shell: Shell): void {
  const taker = takers.shift();
  if (taker) taker(shell);
  else spares.push(shell);
}

function adopt(pid: number, group: ProcessGroup, socket: Socket): Shell {
  const received = new Promise<boolean>((resolve) => {
    const settle = (answer: boolean) => () => {
      resolve(answer);
      socket.destroy();
    };
    socket.once("data", settle(true)).once("end", settle(false)).once("close", settle(false));
  });
  return {
    group,
    pipes: { stdout: openPipe(pid, "stdout"), stderr: openPipe(pid, "stderr") },
    exitCode: new Promise((resolve) => exitListeners.set(pid, resolve)),
    run(launch) {
      socket.end(script(launch));
      return received;
    },
  };
}

function openPipe(pid: number, stream: StreamName): number {
  const path = `${guestPaths.pipes}/${pid}.${stream}`;
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  unlinkSync(path);
  return descriptor;
}

function script({ command, env }: Launch): string {
  const exports = Object.entries(env).map(
    ([name, value]) =>
      `export ${name}=$'${value.replace(/['\\]/g, "\\$&").replaceAll("\n", "\\n")}'; `,
  );
  return exports.join("") + command;
}

function hearExits(): void {
  let partial = "";
  new Socket({ fd: descriptors.exits, writable: false }).on("data", (chunk) => {
    const lines = (partial + chunk).split("\n");
    partial = lines.pop() ?? "";
    for (const line of lines) {
      const [pid = 0, status = 0] = line.split(" ").map(Number);
      const signal = status & 0x7f;
      exitListeners.get(pid)?.(signal ? 128 + signal : status >> 8);
      exitListeners.delete(pid);
    }
  });
}
