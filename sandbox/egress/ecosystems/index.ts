import type { HostPrograms } from "../../roots/host-programs.ts";
import { readCargo } from "./cargo.ts";
import type { Ecosystem } from "./ecosystem.ts";
import { readGo } from "./go.ts";
import { readPython } from "./python.ts";

/** How the host's package managers other than npm reach their registries. */
export function readEcosystems(env: NodeJS.ProcessEnv, programs: HostPrograms): Ecosystem[] {
  return [readPython, readCargo, readGo].map((read) => read(env, programs));
}
