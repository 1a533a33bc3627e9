import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { useBerth } from "../support/use-berth.ts";
import { refusal } from "./shell.ts";

const machines = fileURLToPath(new URL("../api/hosted-machines.js", import.meta.url));
const berth = await useBerth({ env: { BERTH_MACHINES: machines } });
const actor = (...args: string[]) => berth.cli("actor", ...args);

test("an operator finds a failed step, retries it, and watches its actor finish", async () => {
  const sent = await actor("send", "order", "17", "pay", "--input", '{"failures":2}');
  expect(sent.stdout).toBe("order 17 is in charging, at event 2.\n");
  await berth.client.wait({ machine: "order", id: "17", state: "declined" });
  const [listed, failures, broken] = await Promise.all([
    actor("list", "order", "--state", "declined"),
    actor("failures"),
    actor("send", "order", "17", "{type:add}"),
  ]);
  expect(listed.stdout).toMatch(/^ID +STATE +SEQ +UPDATED\n17 +declined +3 /);
  expect(broken).toMatchObject(refusal(2, /<event> is not JSON/));
  const [, key] = /^(\S+) +order 17 +step charge .*The bank is closed$/m.exec(failures.stdout);

  const watching = actor("watch", "order", "17", "--after", "3");
  expect(await actor("retry", key)).toMatchObject({ exitCode: 0 });
  expect((await watching).stdout).toMatch(
    /^4 .* step.retry -> charging\n5 .* paid\norder 17 is done/,
  );
  const shown = await actor("show", "order", "17", "--seq", "3", "--json");
  expect(JSON.parse(shown.stdout)).toMatchObject({ value: "declined", context: { failures: 2 } });
});
