import type { StepHandlers } from "../../actors/index.ts";
import { inspect } from "../residents/watchdog.ts";
import type { Runner } from "../runner/index.ts";
import { bindingHandlers } from "./binding.ts";
import { buildHandlers } from "./build.ts";
import type { Fleet } from "./fleet.ts";
import { residentHandlers } from "./resident.ts";

/** What each step of Berth's machines does. */
export function steps(runner: Runner, fleet: Promise<Fleet>): StepHandlers {
  return {
    registry: { inspect: async () => inspect(runner, await fleet) },
    resident: { ...residentHandlers(runner, fleet), ...buildHandlers(runner) },
    binding: bindingHandlers(runner, fleet),
  };
}
