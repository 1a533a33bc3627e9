import { join } from "node:path";
import { Mirror } from "#berth/storage/mirror";
import { scratch } from "./repository.ts";

export function makeMirror(options = {}, folder = join(scratch("mirrors"), "mirror")) {
  const defaults = { scratch: scratch("scratch"), access: async () => ({}), stallMs: 60_000 };
  return new Mirror(folder, { ...defaults, ...options });
}
