import type { Bindings } from "../bindings.ts";
import type { Residents } from "../residents/residents.ts";
import type { Upkeep } from "../threads/upkeep/index.ts";

/** The calls on Berth's own actors. Steps get it as a promise, since actors open only with steps. */
export interface Fleet {
  residents: Residents;
  bindings: Bindings;
  upkeep: Upkeep;
  /** Removes the salvaged work whose time is up, and answers its ids. */
  expireSalvages(): Promise<string[]>;
}
