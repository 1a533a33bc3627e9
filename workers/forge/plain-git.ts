import type { Forge } from "./forge.ts";

/** A remote that speaks only git. Its clone is the check of access. */
export const plainGit: Forge = {
  login: async () => undefined,
  checkAccess: async () => {},
  pullRequests: async () => [],
};
