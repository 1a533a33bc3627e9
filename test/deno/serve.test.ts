import { readlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { bin, processesUsing, startBerth } from "../support/berth.ts";
import { makeRepository, removeScratch, scratch } from "../support/repository.ts";
import { deno, denoEnv } from "./deno.ts";

afterAll(removeScratch);

test("under Deno, the server and the CLI do the main job", async () => {
  const berth = await startBerth({ command: [deno, "run", "--allow-all", bin], env: denoEnv });
  onTestFinished(berth.stop);
  expect(readlinkSync(`/proc/${berth.pid()}/exe`)).toMatch(/deno$/);
  const cli = async (...args: string[]) => {
    const { stdout, stderr, exitCode } = await berth.cli(...args);
    expect(exitCode, stderr + berth.log()).toBe(0);
    return stdout;
  };
  const { path } = makeRepository();
  const thread = [path, "--thread", "one"];

  await cli("repo", "onboard", path, "--build", "echo built >out");
  await cli("thread", "attach", ...thread);
  expect(await cli("exec", ...thread, "--", "cat out; echo work >new; rm README.md")).toBe(
    "built\n",
  );
  await berth.kill("SIGTERM");
  await berth.start();
  expect(await cli("exec", ...thread, "--", "cat new")).toBe("work\n");
  expect(berth.log()).toContain("Adopted running sandboxes");
  expect(berth.log()).not.toContain("A sandbox died");
  const { salvaged } = JSON.parse(await cli("thread", "detach", ...thread, "--json"));
  await cli("thread", "attach", ...thread, "--restore", salvaged);

  const file = join(scratch(), "deno.backup");
  await cli("backup", file);
  await cli("restore", file);
  await berth.start();
  expect(await cli("exec", ...thread, "--", "cat new; ls")).toBe("work\nnew\nout\n");
  await berth.stop();
  await expect.poll(() => processesUsing(berth.data)).toEqual([]);
});
