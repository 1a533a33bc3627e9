import { binding } from "./binding.ts";
import { resident } from "./resident.ts";

/** Every machine that the server hosts. The turn pool loads this module. */
export const machines = { binding, resident };
