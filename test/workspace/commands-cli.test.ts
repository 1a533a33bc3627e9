import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { expect, test } from "vitest";
import { refusal, run } from "../cli/shell.ts";
import { bin } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0" } });
const resource = await berth.onboard(makeRepository().path);
const env = { ...berth.env, GIT_AUTHOR_NAME: "Ada", GIT_AUTHOR_EMAIL: "ada@example.com" };

const cli = (command: string, words: string[] = [], input?) =>
  run([command, resource, "-t", "a", ...words], { env, input });

/** Runs a line of shell on a real terminal, where `berth` is the thread's shell. */
function onTerminal(line: string) {
  const berthShell = `berth() { '${process.execPath}' '${bin}' shell ${resource} -t a "$@"; }`;
  const child = spawn("script", ["-qec", `${berthShell}; ${line}`, "/dev/null"], {
    env: { ...env, SHELL: "/bin/sh" },
  });
  let screen = "";
  child.stdout.on("data", (chunk) => (screen += chunk));
  return {
    exited: once(child, "close"),
    type: (keys: string) => child.stdin.write(keys),
    async shows(pattern: RegExp) {
      await expect.poll(() => screen, { timeout: 60_000 }).toMatch(pattern);
      return pattern.exec(screen)[1];
    },
  };
}

test("exec passes stdin on if asked, and commits as the user's git would", async () => {
  const input = randomBytes(1_000_000);
  expect((await cli("exec", ["--stdin", "cat"], input)).bytes().equals(input)).toBe(true);
  const commit = "git commit -q --allow-empty -F -; git log -1 --format='%s by %an %ce'";
  expect((await cli("exec", ["--stdin", "--json", commit], "Fix")).json()).toMatchObject({
    stdout: "Fix by Ada ada@example.com\n",
  });
});

test("spawn, ps, logs and kill look after a background command", async () => {
  const command = "trap 'echo bye; exit 4' TERM; echo up; sleep 999 & wait";
  const id = (await cli("spawn", [command])).stdout.trim();
  await expect.poll(async () => (await cli("logs", [id])).stdout).toBe("up\n");
  expect((await cli("ps")).stdout).toMatch(new RegExp(`${id} +background +running .* trap`));
  expect(await cli("kill", [id, "-s", "term"])).toMatchObject({ exitCode: 0 });
  expect(await cli("logs", [id, "-f"])).toMatchObject({ stdout: "up\nbye\n", exitCode: 4 });
  expect(await cli("kill", [id])).toMatchObject(refusal(1, /not running/));
});

test("shell follows its window's size, can be left and joined, and restores the terminal", async () => {
  const terminal = onTerminal(`
    stty rows 31 cols 91; before=$(stty -g); echo "on $(tty)."
    berth; read id; berth --join $id; code=$?
    [ "$(stty -g)" = "$before" ] && exit $code`);
  const device = await terminal.shows(/on (\S+)\./);
  await terminal.shows(/workspace\$ /);
  terminal.type(`kept=7; sh -c 'trap "stty size" WINCH; stty size; while sleep 0.1; do :; done'\r`);
  await terminal.shows(/31 91\r\n/);
  await once(spawn("stty", ["-F", device, "rows", "41"]), "close");
  await terminal.shows(/41 91\r\n/);
  terminal.type("\x03");
  await terminal.shows(/41 91.*workspace\$ /s);
  terminal.type("\r~.");
  const id = await terminal.shows(/--join (\w+)\r/);
  terminal.type(`${id}\r`);
  await terminal.shows(/--join.*workspace\$ /s);
  terminal.type("exit $kept\r");
  expect(await terminal.exited).toEqual([7, null]);
});
