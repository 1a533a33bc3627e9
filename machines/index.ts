import { binding } from "./binding/machine.ts";
import { registry } from "./registry/machine.ts";
import { resident } from "./resident/machine.ts";

/** Every machine that the server hosts. The turn pool loads this module. */
export const machines = { binding, registry, resident };
