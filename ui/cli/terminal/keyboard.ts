import { spawnSync } from "node:child_process";
import { PassThrough } from "node:stream";
import { setNotesRaw } from "./output.ts";

export function terminalSize(): { columns: number; rows: number } {
  return { columns: process.stdout.columns || 80, rows: process.stdout.rows || 24 };
}

/** Leaves keys and line ends to the other side, until the answered function is called. */
export function enterRawMode(): () => void {
  if (!process.stdin.isTTY) return () => {};
  process.stdin.setRawMode(true);
  // Node's raw mode still puts a carriage return before each line feed, which garbles an editor.
  spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  setNotesRaw(process.stderr.isTTY);
  return () => {
    setNotesRaw(false);
    process.stdin.setRawMode(false);
  };
}

/** What the user types. As in ssh, `~.` at the start of a line leaves, and `~~` is one tilde. */
export function keystrokes(leave: () => void): AsyncIterable<Buffer> {
  if (!process.stdin.isTTY) return process.stdin;
  const [tilde, dot, enter] = Buffer.from("~.\r");
  let state: "lineStart" | "escape" | "inLine" = "lineStart";
  // It reads on while a write waits, so that the way out works when the server does not answer.
  const keys = new PassThrough();
  process.stdin.on("data", (chunk: Buffer) => {
    const passed: number[] = [];
    for (const key of chunk) {
      if (state === "escape" && key === dot) return leave();
      if (state === "escape" && key !== tilde) passed.push(tilde as number);
      const isEscape = state === "lineStart" && key === tilde;
      if (!isEscape) passed.push(key);
      state = isEscape ? "escape" : key === enter ? "lineStart" : "inLine";
    }
    keys.write(Buffer.from(passed));
  });
  return keys;
}
