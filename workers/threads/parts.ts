import type { Admission } from "./admission.ts";
import type { BindingActors } from "./binding-actors.ts";
import type { Disposables } from "./disposables.ts";
import type { Lookout } from "./lookout.ts";
import type { ThreadPorts } from "./options.ts";
import type { Slots } from "./slots.ts";

/** What the calls on threads and the passes over them share. */
export interface Parts extends ThreadPorts {
  actors: BindingActors;
  slots: Slots;
  admission: Admission;
  lookout: Lookout;
  disposables: Disposables;
}
