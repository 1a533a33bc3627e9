import * as fs from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { findProgram } from "#berth/sandbox/host-tools";
import { startBerth, until } from "../support/berth.ts";
import { makeRepository, scratch } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

// The real tar, which waits for as long as the file `gate` exists.
const tools = scratch("tools");
const gate = join(tools, "gate");
const script = `while [ -e ${gate} ]; do touch ${gate}-reached; sleep 0.02; done`;
fs.writeFileSync(join(tools, "tar"), `#!/bin/sh\n${script}\nexec ${findProgram("tar")} "$@"\n`, {
  mode: 0o755,
});

const env = {
  BERTH_MACHINES: fileURLToPath(new URL("./machines.js", import.meta.url)),
  BERTH_SPARES: "0",
  PATH: `${tools}:${process.env.PATH}`,
};
const berth = await useBerth({ env });
const files = { "README.md": "hello\n", "old/a": "a", "gone/b": "b", "redone/c": "c", doomed: "d" };
const resource = await berth.onboard(makeRepository(files).path, {
  commands: { build: "mkdir dist; echo built >dist/out" },
});
const errand = (id: string) => ({ machine: "errand", id });
const send = (id: string, type: string, input = {}) =>
  berth.client.send({ ...errand(id), event: { type }, input });
const listing = "find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort; git status --short";

test("a live backup restores elsewhere with all work, though a detach and an offboard cut in", async () => {
  const outside = scratch("outside");
  fs.writeFileSync(join(outside, "secret"), "of the host");
  const worker = await berth.attached(resource);
  await worker.sh(`
    git mv old new; git -c user.name=A -c user.email=a@example.com commit -qm Move
    rm -r doomed gone redone; mkdir redone; echo d >redone/d
    cat README.md; echo more >>README.md; echo note >~/note
    ln -s ${outside} link; touch $'odd\\n\\xff*' closed; chmod 400 closed`);
  const before = await worker.sh(listing);
  const salvaged = await berth.attached(resource);
  await salvaged.write("early", "early");
  const { salvaged: salvageId } = await salvaged.detach();
  const leaving = await berth.attached(resource);
  await leaving.write("late", "late");
  await send("step", "go");
  await send("count", "add");

  const file = join(scratch(), "all.backup");
  fs.writeFileSync(gate, "");
  await send("timer", "rest", { restMs: 3000 });
  const backingUp = berth.cli("backup", file);
  await until(() => fs.existsSync(`${gate}-reached`));
  expect(await send("count", "add")).toMatchObject({ context: { count: 2 } });
  await expect(berth.client.backup({ file })).rejects.toMatchObject({ code: "backup-running" });
  expect(await leaving.detach()).toMatchObject({ released: true });
  const offboarding = berth.client.offboard({ resource });
  await berth.client.wait({ machine: "resident", id: resource, state: "leaving.removing" });
  expect(fs.existsSync(file)).toBe(false);
  fs.rmSync(gate);
  expect(await backingUp).toMatchObject({ exitCode: 0, stderr: "" });
  await offboarding;
  expect(fs.statSync(file).mode & 0o777).toBe(0o600);
  for (const name of ["layers", "workspaces", "snapshots"])
    expect(fs.readdirSync(join(berth.data, name))).toEqual([]);

  const data = join(scratch(), "else where");
  fs.mkdirSync(data, { mode: 0o755 });
  const restored = await berth.cli("restore", file, "--data", data, "--json");
  expect(JSON.parse(restored.stdout)).toEqual({
    data,
    stopped: false,
    createdAt: expect.any(String),
  });
  for (const path of [data, join(data, "mirrors"), join(data, "berth.db")])
    expect(fs.statSync(path).mode & 0o077).toBe(0);
  const copy = await startBerth({ data, env: { ...env, FINISH_STEPS: "1" } });
  onTestFinished(copy.stop);
  await copy.client.wait({ ...errand("step"), state: "fetched" });
  await copy.client.wait({ ...errand("timer"), state: "rested" });
  expect(await copy.client.actor(errand("count"))).toMatchObject({ context: { count: 1 } });
  expect(await copy.client.status({ resource })).toMatchObject({ state: "warm" });

  const again = copy.thread(resource, worker.threadKey);
  expect(await again.sh(listing)).toBe(before);
  expect(await again.sh("git fsck; cat README.md ~/note new/a")).toBe("hello\nmore\nnote\na");
  expect(await copy.thread(resource, leaving.threadKey).sh("cat late")).toBe("late");
  const revived = copy.thread(resource);
  await revived.attach({ refHint: "main", restore: salvageId });
  expect(await revived.sh("cat dist/out early")).toBe("built\nearly");
  const links = fs
    .readdirSync(join(data, "layers"))
    .map((layer) =>
      fs.lstatSync(join(data, "layers", layer, "upper/link"), { throwIfNoEntry: false }),
    );
  expect(links.filter(Boolean).map((entry) => entry.isSymbolicLink())).toEqual([true]);
});

test("a backup names the workspaces that it could not copy exactly, and still restores", async () => {
  const other = await berth.onboard(makeRepository().path);
  const [busy, deep] = [await berth.attached(other), await berth.attached(other)];
  await deep.sh("half=$(printf %0200d/ {1..11}); mkdir -p $half 1/$half; mv 1 $half");
  const writing = busy.exec("while [ ! -e stop ]; do echo >>log; done");
  await until(() => busy.read("log").catch(() => false));
  const file = join(scratch(), "busy.backup");
  const { stderr, exitCode } = await berth.cli("backup", file);
  await busy.write("stop", "");
  await writing;
  await deep.sh("mv $(printf %0200d/ {1..11})1 .");
  await berth.client.offboard({ resource: other });
  expect(exitCode).toBe(0);
  expect(stderr).toContain(`${busy.threadKey} in ${other} kept changing`);
  expect(stderr).toContain(`${deep.threadKey} in ${other} holds paths`);
  expect(await berth.cli("restore", file, "--data", scratch())).toMatchObject({ exitCode: 0 });
});

test("a restore on a live server's folder stops it only for a good file, and keeps its data", async () => {
  const file = join(scratch(), "live.backup");
  await send("live", "add");
  await berth.client.backup({ file });
  await send("live", "add");
  fs.writeFileSync(`${file}.cut`, fs.readFileSync(file).subarray(0, -1));
  expect((await berth.cli("restore", `${file}.cut`)).stderr).toContain("damaged-backup");
  await expect(berth.client.backup({ file: join(berth.data, "lock") })).rejects.toMatchObject({
    code: "invalid-input",
  });
  expect((await send("live", "add")).context.count).toBe(3);

  const { stdout } = await berth.cli("restore", file);
  expect(stdout).toMatch(/^Stopped the server.*Start the server again/s);
  await berth.start();
  expect((await berth.client.actor(errand("live"))).context.count).toBe(1);
  const earlier = await startBerth({ data: /is now in (.*)\.$/m.exec(stdout)[1], env });
  onTestFinished(earlier.stop);
  expect((await earlier.client.actor(errand("live"))).context.count).toBe(3);
});
