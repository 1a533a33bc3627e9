import { writeSync } from "node:fs";
import { createServer, Socket } from "node:net";
import { ProcessGroup } from "./process-group.ts";
import { reportExit, Shell } from "./shell.ts";

/** What the launcher hands down. */
const descriptors = { orders: 3, exits: 4, shells: 5 };

/** The pool grows from the least to the most when commands come faster than shells are ready. */
const idleShells = { least: 1, most: 6 };

/** A fork holds up everything else in gVisor, so forks wait until short commands are over. */
const restockDelayMs = { afterExit: 10, afterStart: 50, withSpares: 100 };

const spares: Shell[] = [];
/** Shells that have run a command, and have yet to fork for the next. */
const spent: Shell[] = [];
const takers: ((shell: Shell) => void)[] = [];
/** The launcher starts the first shell unasked. */
let orderedCount = 1;
let restocking: NodeJS.Timeout | undefined;

export function startShellPool(): void {
  createServer(greet).listen({ fd: descriptors.shells });
  hearLines(new Socket({ fd: descriptors.exits, writable: false }), ([pid, waitStatus]) => {
    const signal = Number(waitStatus) & 0x7f;
    reportExit(Number(pid), signal ? 128 + signal : Number(waitStatus) >> 8);
  });
}

export function takeShell(): Promise<Shell> {
  const spare = spares.shift();
  if (spares.length > 0) clearTimeout(restocking);
  else restockIn(restockDelayMs.afterStart);
  if (spare) return Promise.resolve(spare);
  return new Promise((resolve) => {
    takers.push(resolve);
    restock(Math.min(spent.length, idleShells.most - 1));
  });
}

export function returnShell(shell: Shell): void {
  if (spares.length + spent.length >= idleShells.most) shell.retire();
  else spent.push(shell);
  if (takers.length > 0) restock(0);
  restockIn(spares.length > 0 ? restockDelayMs.withSpares : restockDelayMs.afterExit);
}

function offer(shell: Shell): void {
  const taker = takers.shift();
  if (taker) taker(shell);
  else if (spares.length < idleShells.most) spares.push(shell);
  else shell.retire();
}

function restockIn(delayMs: number): void {
  clearTimeout(restocking);
  restocking = setTimeout(restock, delayMs, idleShells.least);
}

/** Readies shells until every taker will have one, with at least `spareCount` left over. */
function restock(spareCount: number): void {
  for (const shell of spent.splice(0)) {
    shell.rearm();
    offer(shell);
  }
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
