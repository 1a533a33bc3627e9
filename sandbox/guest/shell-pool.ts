import { writeSync } from "node:fs";
import { createServer, Socket } from "node:net";
import { ProcessGroup } from "./process-group.ts";
import { reportExit, Shell } from "./shell.ts";

/** What the launcher hands down. */
const descriptors = { orders: 3, exits: 4, shells: 5 };

/** With two, one forks while the other serves, which keeps commands quick back to back. */
const spareShells = { least: 2, most: 4 };

/** Spares are ordered this late, so that a short command need not share a core with them. */
const restockDelayMs = 20;

const spares: Shell[] = [];
const takers: ((shell: Shell) => void)[] = [];
/** The launcher starts the first shell unasked. */
let orderedCount = 1;
let isRestocking = false;

export function startShellPool(): void {
  createServer(greet).listen({ fd: descriptors.shells });
  hearLines(new Socket({ fd: descriptors.exits, writable: false }), ([pid, waitStatus]) => {
    const signal = Number(waitStatus) & 0x7f;
    reportExit(Number(pid), signal ? 128 + signal : Number(waitStatus) >> 8);
  });
}

export function takeShell(): Promise<Shell> {
  restockSoon();
  const spare = spares.shift();
  if (spare) return Promise.resolve(spare);
  return new Promise((resolve) => {
    takers.push(resolve);
    stock(0);
  });
}

export function returnShell(shell: Shell): void {
  if (spares.length < spareShells.most) shell.rearm();
  offer(shell);
}

function offer(shell: Shell): void {
  const taker = takers.shift();
  if (taker) taker(shell);
  else if (spares.length < spareShells.most) spares.push(shell);
  else shell.retire();
}

function restockSoon(): void {
  if (isRestocking) return;
  isRestocking = true;
  setTimeout(() => {
    isRestocking = false;
    stock(spareShells.least);
  }, restockDelayMs);
}

/** Orders shells until every taker will have one, with `spareCount` left over. */
function stock(spareCount: number): void {
  for (; orderedCount + spares.length < takers.length + spareCount; orderedCount++) {
    writeSync(descriptors.orders, Uint32Array.of(ProcessGroup.reserve()));
  }
}

function greet(socket: Socket): void {
  let shell: Shell | undefined;
  socket.on("error", () => {});
  hearLines(socket, ([word = "", number, group]) => {
    if (shell) return shell.hear(word, Number(number));
    shell = new Shell(Number(number), new ProcessGroup(Number(group)), socket);
    orderedCount--;
    offer(shell);
  });
}

function hearLines(source: Socket, onLine: (words: string[]) => void): void {
  let partial = "";
  source.on("data", (chunk) => {
    const lines = (partial + chunk).split("\n");
    partial = lines.pop() ?? "";
    for (const line of lines) onLine(line.split(" "));
  });
}
