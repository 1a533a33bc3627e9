import type { Machines } from "../../actors/api.ts";
import { Catalog } from "../../actors/catalog.ts";
import { BerthError, toFailure } from "../../actors/error.ts";

export async function loadCatalog(url: string): Promise<Catalog> {
  const { machines }: { machines?: Machines } = await import(url).catch((cause) => {
    const message = `The machines in ${url} could not be loaded: ${toFailure(cause).message}`;
    throw new BerthError("invalid-machine", message, { cause });
  });
  if (machines) return new Catalog(machines);
  throw new BerthError("invalid-machine", `${url} must export its machines as "machines".`);
}
