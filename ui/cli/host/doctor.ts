import type { Settings } from "../../../http/contract/settings.ts";
import type { HostCheck } from "../../../sandbox/contract.ts";
import { checkSandboxHost } from "../../../sandbox/index.ts";
import { dataLayout } from "../../../storage/data-layout.ts";
import { strayVariables } from "../settings/variables.ts";
import { type OutputFlags, report } from "../terminal/output.ts";
import { whileWaiting } from "../terminal/progress.ts";
import { table } from "../terminal/table.ts";
import { checkDisk, checkGit, checkRedis } from "./checks.ts";

export async function doctor(settings: Settings, flags: OutputFlags): Promise<void> {
  const { data, runsc, redisUrl } = settings;
  const checking = Promise.all([
    checkSandboxHost({ folder: dataLayout(data).sandboxes, runsc }),
    checkRedis(redisUrl),
    checkGit(),
    checkDisk(data),
  ]);
  const checks = [...(await whileWaiting("check", checking)).flat(), ...checkVariables()];
  const ok = checks.every(({ status }) => status !== "fail");
  const rows = checks.flatMap(({ status, name, detail, fix }) => [
    [status, name, detail],
    ...(fix && status !== "ok" ? [["", "", `Fix: ${fix}`]] : []),
  ]);
  report(flags, { ok, checks }, table(rows));
  if (!ok) process.exitCode = 1;
}

function checkVariables(): HostCheck[] {
  return strayVariables().map(({ name, nearest }) => ({
    name: "settings",
    status: "warn",
    detail: `${name} is not a setting, and is ignored`,
    fix: `If it is meant for Berth, rename it. The nearest setting is ${nearest}.`,
  }));
}
