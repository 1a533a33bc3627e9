import type { Forge, Login } from "./forge.ts";

/** A remote that speaks only git. Its clone is the check of access. */
export function plainGit(login?: Login): Forge {
  return {
    login: async () => login,
    checkAccess: async () => {},
    pullRequests: async () => [],
  };
}
