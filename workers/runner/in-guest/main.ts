/*
 * This folder runs inside a sandbox, as the thread's user, since the host never runs git in what
 * a guest could write. It is copied in whole, so it imports nothing from outside itself.
 */
import { rmSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { advance } from "./advance.ts";
import { BuiltFiles } from "./built-files.ts";
import { restore, salvage } from "./salvage.ts";

const folder = dirname(fileURLToPath(import.meta.url));

const tasks = {
  recordBuilt: () => BuiltFiles.record(),
  advance,
  salvage: (archive: string, bases: string[]) => salvage(folder, archive, bases),
  restore: (archive: string) => {
    restore(archive);
    rmSync(archive);
  },
};

export type Tasks = typeof tasks;

const [name, ...args]: [keyof Tasks, ...unknown[]] = JSON.parse(process.env.BERTH_TASK ?? "");
console.log(JSON.stringify(Reflect.apply(tasks[name], undefined, args) ?? null));
