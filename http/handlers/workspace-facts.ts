import type { Workspace } from "../../machines/repository.ts";
import type { Output } from "../contract/operations.ts";

type Facts = Pick<Output<"attach">, "ref" | "sha" | "reconciled" | "deps" | "built">;

/** What `/attach` and `/op` both say of a workspace. */
export function factsOf({ ref, sha, recipe, installed, snapshot, isRestored }: Workspace): Facts {
  const hasDependencies = "install" in recipe.commands && installed !== null;
  const reconciled = hasDependencies && installed !== snapshot.lockfileHash;
  const deps = reconciled ? "reconcile" : hasDependencies ? "snapshot" : "none";
  return { ref, sha, reconciled, deps, built: sha === snapshot.sha && !isRestored };
}
