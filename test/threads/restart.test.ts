import { existsSync, readdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { processesUsing, until } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth();
const resource = await berth.onboard(makeRepository().path);

const endings = {
  "kill -9": () => berth.kill("SIGKILL"),
  SIGTERM: () => berth.kill("SIGTERM"),
  "kill -9 and the loss of every sandbox": async () => {
    await berth.kill("SIGKILL");
    await berth.stop();
    await expect.poll(() => processesUsing(berth.data)).toEqual([]);
  },
};

test.each(Object.entries(endings))(
  "after %s, provisioning finishes and every file is there",
  async (_, end) => {
    const thread = await berth.attached(resource);
    await thread.write("written", "by a call\n");
    await thread.sh("echo by a command > README.md; git commit -qam Mine; echo loose > loose");

    const install = "echo installing; echo once >> log; sleep 2; echo installed >> log";
    const { path } = makeRepository();
    const other = `repo:test/${crypto.randomUUID()}`;
    await berth.client.onboard({
      resource: other,
      url: path,
      commands: { install, build: "echo built >> log" },
    });
    for await (const event of berth.client.progress({ resource: other })) {
      if (event.type === "output" && event.text.includes("installing")) break;
    }
    await end();
    await berth.start();

    expect(await berth.settled(other)).toMatchObject({ state: "warm" });
    expect(await (await berth.attached(other)).sh("cat log")).toBe("once\ninstalled\nbuilt");
    expect(await thread.sh("cat written README.md loose; git log -1 --format=%s")).toBe(
      "by a call\nby a command\nloose\nMine",
    );
    await berth.client.offboard({ resource: other });
  },
);

test("a command outlives the server, and its execId gives the whole result", async () => {
  const thread = await berth.attached(resource);
  const command = "echo before | tee -a started; until [ -e go ]; do sleep 0.05; done; cat started";
  const cut = thread.exec(command, { execId: "long" }).catch(() => "cut");
  await until(() => thread.read("started").catch(() => false));
  await berth.kill();
  expect(await cut).toBe("cut");
  await berth.start();
  await thread.write("go", "");
  expect(await thread.exec(command, { execId: "long" })).toMatchObject({
    stdout: "before\nbefore\n",
    exitCode: 0,
  });
});

test.each([5, 100, 400])("kill -9 at %i ms into a detach loses no work", async (delayMs) => {
  const thread = await berth.attached(resource);
  await thread.write("note", "mine");
  void thread.detach().catch(() => {});
  await sleep(delayMs);
  await berth.kill();
  await berth.start();

  await thread.detach();
  const { threads } = await berth.client.threads({ resource });
  const { salvaged } = threads.find(({ threadKey }) => threadKey === thread.threadKey);
  await thread.attach({ restore: salvaged });
  expect(await thread.sh("cat note")).toBe("mine");
});

test("kill -9 during an op leaves neither its workspace nor its command", async () => {
  const commands = { test: "echo started; sleep 600" };
  const other = await berth.onboard(makeRepository().path, { commands });
  const claims = join(berth.data, "workspaces");
  const opClaims = () => readdirSync(claims).filter((id) => id.startsWith("op-"));
  const events = berth.client.opStream({ resource: other, op: "test" })[Symbol.asyncIterator]();
  // The caller stays, since its leaving would end the op.
  while ((await events.next()).value.type !== "stdout");
  const layer = realpathSync(join(claims, opClaims()[0]));
  await berth.kill();
  await events.return().catch(() => {});
  expect(processesUsing(layer)).not.toEqual([]);

  await berth.start();
  await until(() => !existsSync(layer) && processesUsing(layer).length === 0);
  expect(opClaims()).toEqual([]);
  expect(await berth.client.salvages({ resource: other })).toEqual({ salvages: [] });
  await berth.client.offboard({ resource: other });
});

test("after all those restarts, an offboard leaves no layer behind", async () => {
  await berth.client.offboard({ resource });
  for (const folder of ["layers", "workspaces", "builds", "snapshots", "mirrors", "scratch"]) {
    expect(readdirSync(join(berth.data, folder)), folder).toEqual([]);
  }
});
