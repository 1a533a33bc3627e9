import { claimsOf, type Thread } from "../../../machines/binding/context.ts";
import { isSettled } from "../binding-actors.ts";
import { Disposables } from "../disposables.ts";
import type { Parts } from "../parts.ts";
import { propose, row, type UpkeepRow } from "./holders.ts";

const nobody = (id: string): Thread => ({ resource: "", threadKey: `workspace:${id}` });

/** Compares the bindings with the claims, the layers and the sandboxes. */
export async function audit(parts: Parts): Promise<UpkeepRow[]> {
  const { actors, disposables } = parts;
  const { gate, workspaces } = parts.runner;
  const rows = (await disposables.sweep()).map((id) => row(nobody(id), "removed", "disposable"));

  // Claims first: a binding is on record before its claim is made, and until it is gone.
  const orphans = new Set(await workspaces.claimed());
  for await (const view of actors.scan({ tag: "holding" })) {
    const { context, tags } = view;
    const { workspace } = context;
    for (const id of claimsOf(context)) orphans.delete(id);
    if (!workspace || !isSettled(view)) continue;
    if (gate.isLost(workspace)) {
      rows.push(await propose(parts, { ...context, workspace }, { cause: "lost" }));
    } else if (tags.includes("asleep") && gate.isRunning(workspace)) {
      if (await actors.rest(context, "idle")) rows.push(row(context, "stopped", "idle"));
    }
  }

  // Nothing says whose work such a layer holds, or what it sits on. So one with any is kept.
  for (const id of await workspaces.claimed()) {
    if (!orphans.has(id) || Disposables.isDisposable(id)) continue;
    const isWritten = await workspaces.isWritten(id);
    if (!isWritten) await workspaces.removeLayer({ id });
    rows.push(row(nobody(id), isWritten ? "kept" : "removed", "no-binding"));
  }
  return rows;
}
