import { expect, test } from "vitest";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0", BERTH_SANDBOX_DISK_MB: "20" } });
const fill = "while :; do dd if=/dev/zero bs=8M count=1 status=none; sleep 0.02; done";

test("a thread that passes its disk limit is told so, and its work is still salvaged", async () => {
  const thread = await berth.attached(await berth.onboard(makeRepository().path));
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
