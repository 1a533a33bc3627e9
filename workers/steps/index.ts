import type { StepHandlers } from "../../actors/index.ts";
import type { Runner } from "../runner/index.ts";
import { bindingHandlers } from "./binding.ts";
import type { Fleet } from "./fleet.ts";
import { residentHandlers } from "./resident.ts";

/** What each step of Berth's machines does. */
export function steps(runner: Runner, fleet: Promise<Fleet>): StepHandlers {
  return { resident: residentHandlers(runner, fleet), binding: bindingHandlers(runner, fleet) };
}
