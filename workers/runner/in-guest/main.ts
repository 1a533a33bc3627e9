/*
 * This folder runs inside a sandbox, as the thread's user, since the host never runs git in what
 * a guest could write. The build bundles it into one file, which is sent along with each use.
 */

import { readFileSync, rmSync } from "node:fs";
import type { ChangedPaths } from "../../../storage/trees/changed-paths.ts";
import { advance, switchTo } from "./advance.ts";
import { BuiltFiles } from "./built-files.ts";
import { leaveSet, recordInstalled } from "./change-set.ts";
import { bash, noteGitAsLeft } from "./git-as-left.ts";
import { notePlacedAsLeft } from "./placed.ts";
import { restore, salvage } from "./salvage.ts";
import { spreadTimes } from "./spread-times.ts";

const tasks = {
  spreadTimes,
  recordBuilt: (places: ChangedPaths | null) => {
    BuiltFiles.record(places);
    notePlacedAsLeft();
    bash(noteGitAsLeft);
  },
  leaveSet,
  recordInstalled,
  switchTo,
  advance,
  salvage,
  restore,
};

export type Tasks = typeof tasks;

const { BERTH_TASK, BERTH_TASK_FILE = "" } = process.env;
const task = BERTH_TASK ?? readFileSync(BERTH_TASK_FILE, "utf8");
if (BERTH_TASK_FILE) rmSync(BERTH_TASK_FILE);
delete process.env.BERTH_TASK;
delete process.env.BERTH_PROGRAM;
const [name, ...args]: [keyof Tasks, ...unknown[]] = JSON.parse(task);
try {
  console.log(JSON.stringify(Reflect.apply(tasks[name], undefined, args) ?? null));
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
