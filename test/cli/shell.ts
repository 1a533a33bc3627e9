import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect } from "vitest";
import { bin } from "../support/berth.ts";
import { scratch } from "../support/repository.ts";

/** The environment of a user who has set nothing for Berth. */
export function newUser() {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(BERTH_|REDIS_URL$)/.test(name),
  );
  return {
    ...Object.fromEntries(inherited),
    XDG_CONFIG_HOME: scratch("config"),
    XDG_DATA_HOME: scratch("share"),
  };
}

/** Starts `berth`. `output` grows as it prints, and `done` resolves when it has exited. */
export function start(args: string[], { env, cwd = undefined, input = "" }) {
  const child = spawn(process.execPath, [bin, ...args], { env, cwd });
  child.stdin.on("error", () => {}).end(input);
  const chunks = { stdout: [], stderr: [] };
  child.stdout.on("data", (chunk) => chunks.stdout.push(chunk));
  child.stderr.on("data", (chunk) => chunks.stderr.push(chunk));
  const output = () => ({
    stdout: Buffer.concat(chunks.stdout).toString(),
    stderr: Buffer.concat(chunks.stderr).toString(),
  });
  const done = once(child, "close").then(([exitCode]) => ({
    ...output(),
    exitCode,
    bytes: () => Buffer.concat(chunks.stdout),
    json: () => JSON.parse(output().stdout),
  }));
  return { child, output, done };
}

export function run(args: string[], options) {
  return start(args, options).done;
}

/** A failure as a user should meet it: this exit code and message, and no stack trace. */
export function refusal(exitCode: number, message: RegExp) {
  const pattern = new RegExp(`^(?![^]*\\n +at .*:\\d+)[^]*${message.source}`);
  return { exitCode, stderr: expect.stringMatching(pattern) };
}
