import type { Actors } from "../../actors/index.ts";
import { Bindings } from "../bindings.ts";
import { Admission } from "./admission.ts";
import { BindingActors } from "./binding-actors.ts";
import { Disposables } from "./disposables.ts";
import { Lookout } from "./lookout.ts";
import type { ThreadPorts } from "./options.ts";
import { Slots } from "./slots.ts";
import { Upkeep } from "./upkeep/index.ts";

export type { ThreadOptions } from "./options.ts";

/** The calls on threads, for one generation. */
export function openThreads(
  runtime: Actors,
  ports: ThreadPorts,
): { bindings: Bindings; upkeep: Upkeep } {
  const slots = new Slots(ports.options, ports.clock);
  const actors = new BindingActors(runtime, slots);
  const admission = new Admission(ports, actors, slots, ({ resource }) => upkeep.relieve(resource));
  const lookout = new Lookout(ports, slots, () => admission.recovered());
  const disposables = new Disposables(ports, admission);
  const parts = { ...ports, actors, slots, admission, lookout, disposables };
  const upkeep: Upkeep = new Upkeep(parts);
  // Both are tried again: by the next call, and by the next audit.
  void Promise.allSettled([admission.recovered(), disposables.sweep()]);
  return { bindings: new Bindings(parts), upkeep };
}
