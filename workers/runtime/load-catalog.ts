import type { Machines, StepHandlers } from "../../actors/api.ts";
import { Catalog } from "../../actors/catalog.ts";
import { BerthError, toFailure } from "../../actors/error.ts";

export interface MachinesModule {
  machines: Machines;
  /** Only `berth serve --machines` looks here for the handlers. */
  steps?: StepHandlers;
}

export async function loadMachines(url: string): Promise<MachinesModule> {
  const module = await import(url).catch((cause) => {
    const message = `The machines in ${url} could not be loaded: ${toFailure(cause).message}`;
    throw new BerthError("invalid-machine", message, { cause });
  });
  if (module.machines) return module;
  throw new BerthError("invalid-machine", `${url} must export its machines as "machines".`);
}

export async function loadCatalog(urls: string[]): Promise<Catalog> {
  const all: Machines = {};
  for (const url of urls) {
    const { machines } = await loadMachines(url);
    const taken = Object.keys(machines).find((name) => Object.hasOwn(all, name));
    if (taken) {
      throw new BerthError(
        "invalid-machine",
        `The name "${taken}" in ${url} is taken. Rename that machine.`,
      );
    }
    Object.assign(all, machines);
  }
  return new Catalog(all);
}
