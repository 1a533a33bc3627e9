import { join } from "node:path";
import { expect, test } from "vitest";
import { processesUsing, until } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0", BERTH_SANDBOX_DISK_MB: "20" } });
const resource = await berth.onboard(makeRepository().path);
const fill = "while :; do dd if=/dev/zero bs=8M count=1 status=none; sleep 0.02; done";

test("a thread that passes its disk limit is told so, and its work is still salvaged", async () => {
  const thread = await berth.attached(resource);
  expect(await thread.exec(`echo kept > work; ${fill} > /tmp/big`)).toMatchObject({
    exitCode: 137,
    limit: "disk",
    stderr: expect.stringContaining("20 MB"),
  });
  await expect(thread.write("more", "x")).rejects.toThrow("sandboxDiskMb");
  expect(await thread.detach()).toMatchObject({ salvaged: expect.any(String) });
});

test("a build is held to the same limits", async () => {
  const commands = { install: `${fill} > big` };
  await berth.client.onboard({ resource: "repo:test/hog", url: makeRepository().path, commands });
  expect((await berth.settled("repo:test/hog")).reason).toMatch(/install-failed.*sandboxDiskMb/s);

  const small = { resource: "repo:test/hog", diskBudgetMb: 3 };
  await berth.client.reconfigure({
    ...small,
    commands: { build: "head -c 5M /dev/urandom > big" },
  });
  expect((await berth.settled(small.resource)).reason).toMatch(/^disk-pressure.*diskBudgetMb/);
});

test("a command that finds memory short costs the spares and the idle sandboxes, but no work", async () => {
  await berth.kill("SIGTERM");
  const limits = { BERTH_ATTACH_MEMORY_PERCENT: "100", BERTH_COMMAND_MEMORY_PERCENT: "1" };
  Object.assign(berth.env, { BERTH_SPARES: "1", ...limits });
  await berth.start();
  const [idle, caller] = [await berth.attached(resource), await berth.attached(resource)];
  await idle.write("note", "mine");
  await berth.client.debug({ op: "run-watchdog" });
  const spares = async () => (await berth.client.status({ resource })).spares;
  await until(async () => (await spares()) === 1);

  await expect(caller.exec("true")).rejects.toMatchObject({ code: "memory-pressure" });
  expect(await spares()).toBe(0);
  const { threads } = await berth.client.threads({ resource });
  const asleep = threads.filter(({ asleep }) => asleep).map(({ threadKey }) => threadKey);
  expect(asleep).toEqual([idle.threadKey]);
  await caller.detach();
  await expect.poll(() => processesUsing(join(berth.data, "layers"))).toEqual([]);
  expect(await idle.read("note")).toMatchObject({ content: "mine" });
});
