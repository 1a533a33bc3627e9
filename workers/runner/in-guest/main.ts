/*
 * This folder runs inside a sandbox, as the thread's user, since the host never runs git in what
 * a guest could write. The build bundles it into one file, which is copied in for each use.
 */

import { rmSync } from "node:fs";
import { advance } from "./advance.ts";
import { BuiltFiles } from "./built-files.ts";
import { bash, noteGitAsLeft } from "./git-as-left.ts";
import { restore, salvage } from "./salvage.ts";
import { spreadTimes } from "./spread-times.ts";

const tasks = {
  spreadTimes,
  recordBuilt: () => {
    BuiltFiles.record();
    bash(noteGitAsLeft);
  },
  advance,
  salvage,
  restore,
};

export type Tasks = typeof tasks;

rmSync(process.argv[1] as string);
const [name, ...args]: [keyof Tasks, ...unknown[]] = JSON.parse(process.env.BERTH_TASK ?? "");
console.log(JSON.stringify(Reflect.apply(tasks[name], undefined, args) ?? null));
