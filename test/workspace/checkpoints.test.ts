import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/berth.ts";
import { makeRepository, scratch } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";
import { commands, files } from "../support/work.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0", BERTH_MAX_CHECKPOINTS: "3" } });
const { client } = berth;
const origin = makeRepository(files);
const install = `${commands.install}; cp a.txt node_modules/installed`;
const resource = await berth.onboard(origin.path, { commands: { ...commands, install } });

const claims = () => readdirSync(join(berth.data, "workspaces")).sort();
const layerOf = (id) => realpathSync(join(berth.data, "workspaces", id));
const listed = async ({ call }) => (await client.checkpoints(call)).checkpoints;
const refusal = (call) => call.then(JSON.stringify, ({ code }) => code);

/** Each file with its type, mode and link, and the text or time of some. */
const look = `
  find . ~ /tmp/kept -path ./.git -prune -o -printf '%p %y %m %l\\n' | LC_ALL=C sort | cat -v
  cat a.txt ~/note /tmp/kept; stat -c %Y old; git log --format=%s; git status --short a.txt`;

test("forks start from one moment of a running workspace, and then go their own ways", async () => {
  const source = await berth.attached(resource);
  // The writer keeps `low` at `high` or one behind, which a copy of a moving layer would not show.
  await source.sh(`
    echo edit >> a.txt; git commit -qm Mine a.txt; rm b.txt node_modules/dep/index.js
    rm -r vendor; mkdir vendor; mv src moved; ln -s /etc/shadow link; touch $'latin\\xe9'
    echo closed > closed; chmod 0 closed; echo home > ~/note; echo tmp > /tmp/kept
    echo old > old; touch -d 2001-01-01 old
    touch ~/high low; head -c 20000000 /dev/zero > /tmp/between
    (while :; do echo >> ~/high; echo >> low; done) >/dev/null 2>&1 &
    echo $! > /tmp/writer`);
  const before = await source.sh(look);
  const forks = [berth.thread(resource), berth.thread(resource)];
  const call = { ...source.call, into: forks.map(({ threadKey }) => threadKey), callId: "once" };
  const answer = await client.fork(call);
  expect(answer.forks).toMatchObject(call.into.map((threadKey) => ({ threadKey, ref: "main" })));
  expect(await source.sh("kill $(</tmp/writer) && echo alive")).toBe("alive");

  const lengths = answer.forks.map(({ workspaceId }) =>
    ["home/high", "upper/low"].map((path) => statSync(join(layerOf(workspaceId), path)).size),
  );
  expect(lengths[0]).toEqual(lengths[1]);
  expect([0, 1]).toContain(lengths[0][0] - lengths[0][1]);
  expect(existsSync(join(layerOf(answer.forks[0].workspaceId), "upper/dist"))).toBe(false);

  expect(await forks[0].sh(look)).toBe(before);
  await forks[0].sh("echo other | tee -a a.txt ~/note /tmp/kept");
  expect(await Promise.all([source.sh(look), forks[1].sh(look)])).toEqual([before, before]);

  const made = claims();
  expect(await client.fork(call)).toEqual(answer);
  const into = ["test:never"];
  expect(await refusal(client.fork({ ...call, callId: "again" }))).toBe("thread-exists");
  expect(await refusal(client.fork({ ...call, into: [source.threadKey] }))).toBe("thread-exists");
  expect(await refusal(client.fork({ ...call, into, checkpoint: "no" }))).toBe(
    "unknown-checkpoint",
  );
  expect(await refusal(client.fork({ ...call, into, threadKey: "test:no" }))).toBe("not-attached");
  expect(claims()).toEqual(made);
});

test("a rollback keeps what it replaces, and a detach salvages every checkpoint", async () => {
  const others = claims();
  const thread = await berth.attached(resource);
  const cli = async (...args) => {
    const { stdout } = await berth.cli(...args, "-t", thread.threadKey, "--json");
    return JSON.parse(stdout);
  };
  await thread.sh("echo one | tee a.txt ~/note; rm b.txt");
  const first = await cli("checkpoint", "create", resource, "first");
  const step = () => thread.exec("echo two | tee -a a.txt ~/note b.txt", { execId: "step" });
  await step();

  const running = thread.exec("touch /tmp/started; sleep 600").catch((error) => error);
  await until(async () => (await thread.exec("test -e /tmp/started")).exitCode === 0);
  const back = { ...thread.call, checkpoint: "first", callId: "back" };
  expect(await refusal(client.rollback(back))).toBe("workspace-busy");
  expect(await thread.sh("cat a.txt")).toBe("one\ntwo");
  const { undo } = await client.rollback({ ...back, force: true });
  await running;

  // Neither the command nor the rollback happens again.
  expect((await step()).stdout).toBe("two\n");
  await thread.sh("echo three >> a.txt");
  expect(await client.rollback(back)).toEqual({ checkpoint: first.id, undo });
  expect(await thread.sh("cat a.txt ~/note; test ! -e b.txt")).toBe("one\nthree\none");
  expect(await listed(thread)).toMatchObject([first, { id: undo, undo: true }]);

  const { id: third } = await client.checkpoint(thread.call);
  expect(await refusal(client.checkpoint(thread.call))).toBe("too-many-checkpoints");
  expect(await cli("checkpoint", "remove", resource, third)).toEqual({ removed: true });
  expect(claims()).not.toContain(third);

  await client.rollback({ ...thread.call, checkpoint: undo, discard: true });
  expect(await thread.sh("cat b.txt; git reset -q --hard")).toBe("two");
  const { salvagedCheckpoints } = await thread.detach();
  expect(salvagedCheckpoints).toEqual([first.id, undo]);
  expect(claims()).toEqual(others);
  const { salvages } = await client.salvages({ resource });
  expect(salvages).toContainEqual(expect.objectContaining({ id: first.id, checkpoint: "first" }));
  await thread.attach({ restore: undo });
  expect(await thread.sh("cat a.txt b.txt")).toBe("one\ntwo\ntwo");
  expect(await listed(thread)).toEqual([]);
});

test("a checkpoint has its own dependencies, outlasts sweeps, is backed up, and takes disk", async () => {
  const thread = await berth.attached(resource);
  const { id } = await client.checkpoint(thread.call);
  const sha = origin.commit({ "a.txt": "newer\n" });
  expect(await thread.attach({ sha })).toMatchObject({ sha, reconciled: true });
  expect(await thread.sh("cat node_modules/installed")).toBe("newer");

  await client.debug({ op: "backdate-thread", ...thread.call, days: 1 });
  await client.debug({ op: "sweep-now", resource });
  await client.debug({ op: "run-watchdog" });
  expect(await listed(thread)).toMatchObject([{ id, sha: origin.sha }]);
  const { file } = await client.backup({ file: join(scratch("backups"), "all.backup") });
  const list = 'tail -n +2 "$0" | head -c -32 | tar --list --gzip --ignore-zeros';
  const members = execFileSync("sh", ["-c", list, file]).toString();
  expect(members).toContain(`workspaces/${id}`);
  expect(members).toContain(`layers/${basename(layerOf(id))}/upper/`);

  await client.rollback({ ...thread.call, checkpoint: id, discard: true });
  expect(await thread.attach({ reuse: true })).toMatchObject({ sha: origin.sha, built: true });
  expect(await thread.sh("cat a.txt node_modules/installed; git rev-parse HEAD")).toBe(
    `a\na\n${origin.sha}`,
  );

  await thread.sh("head -c 20000000 /dev/zero > /tmp/large");
  const { total } = await client.debug({ op: "measure-disk", resource });
  await client.reconfigure({ resource, diskBudgetMb: Math.ceil(total / 2 ** 20) + 30 });
  await client.checkpoint(thread.call);
  const before = claims();
  expect(await refusal(client.checkpoint(thread.call))).toBe("disk-pressure");
  expect(claims()).toEqual(before);
  await client.reconfigure({ resource, diskBudgetMb: null });
});

test("a checkpoint and a rollback outlast kill -9, and a frozen sandbox goes on", async () => {
  const thread = await berth.attached(resource);
  await thread.sh(`
    echo one > a.txt; head -c 100000000 /dev/zero > /tmp/large
    sleep 600 >/dev/null 2>&1 & echo $! > /tmp/sleeper`);

  /** Kills the server once the call's copy has a claim, and sends the call to the next. */
  async function acrossKill(send) {
    const before = claims();
    const lost = send().catch(() => {});
    await until(() => claims().some((id) => !before.includes(id)));
    await berth.kill();
    await lost;
    await berth.start();
    return send();
  }

  const { id } = await acrossKill(() => client.checkpoint({ ...thread.call, callId: "save" }));
  await thread.sh("kill -0 $(</tmp/sleeper); echo two > a.txt");
  const back = { ...thread.call, checkpoint: id, callId: "back" };
  const { undo } = await acrossKill(() => client.rollback(back));
  expect((await listed(thread)).map((checkpoint) => checkpoint.id)).toEqual([id, undo]);
  expect(readFileSync(join(layerOf(undo), "upper/a.txt"), "utf8")).toBe("two\n");

  const fork = berth.thread(resource);
  const call = { ...thread.call, into: [fork.threadKey], checkpoint: undo, callId: "fork" };
  await acrossKill(() => client.fork(call));
  const state = "cat a.txt; stat -c %s /tmp/large";
  expect(await Promise.all([thread.sh(state), fork.sh(state)])).toEqual([
    "one\n100000000",
    "two\n100000000",
  ]);
  await expect.poll(() => claims().filter((claim) => claim.startsWith("op-"))).toEqual([]);
});

test("a fork keeps its source from a sweep, and a hard stop during a checkpoint spares nothing", async () => {
  const thread = await berth.attached(resource);
  await client.debug({ op: "backdate-thread", ...thread.call, days: 1 });
  await client.fork({ ...thread.call, into: ["test:offshoot"] });
  await client.debug({ op: "sweep-now", resource });

  await thread.sh(`
    head -c 50000000 /dev/zero > /tmp/large
    cp /bin/sleep /tmp/doomed; /tmp/doomed 600 >/dev/null 2>&1 &`);
  const before = claims();
  const saving = client.checkpoint(thread.call);
  await until(() => claims().some((id) => !before.includes(id)));
  await Promise.all([client.hardStop(thread.call), saving]);
  expect(await thread.sh("grep -lx doomed /proc/*/comm | wc -l")).toBe("0");
});
