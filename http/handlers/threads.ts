import { randomBytes } from "node:crypto";
import { BerthError, toFailure } from "../../actors/error.ts";
import { type AttachDecision, decideAttach, unbound } from "../../machines/decide-attach.ts";
import { present } from "../../machines/narrowing.ts";
import type { Tip } from "../../machines/repository.ts";
import { sandboxUser } from "../../sandbox/index.ts";
import { type BindingView, threadsPerPage } from "../../workers/bindings.ts";
import type { Repositories } from "../../workers/runner/repositories.ts";
import type { Output } from "../contract/operations.ts";
import type { Handlers } from "./handler.ts";

export const threads: Handlers<"attach" | "detach" | "threads"> = {
  async attach({ resource, threadKey, sha, ...request }, { residents, bindings, runner }) {
    const startedAt = performance.now();
    await residents.get(resource);
    const binding = await bindings.attach(
      { resource, threadKey, fence: request.fence },
      async (bound) => {
        const { repository, snapshot } = await residents.serving(resource);
        const decision = decideAttach(bound ?? unbound, request, snapshot.ref);
        const target = await targetOf(decision, runner.repositories, resource, sha);
        const id = randomBytes(8).toString("hex");
        return { type: "attach", id, request, target, repository, snapshot };
      },
    );

    const workspace = present(binding.workspace);
    const installs = "install" in workspace.recipe.commands;
    const { installed, snapshot } = workspace;
    const reconciled = installs && installed !== null && installed !== snapshot.lockfileHash;
    const { recreated = false, salvage, installFailure } = binding.outcome;
    return {
      workspace: "/workspace",
      ref: workspace.ref,
      sha: workspace.sha,
      user: sandboxUser,
      recreated,
      reconciled,
      deps: reconciled ? "reconcile" : installs && installed !== null ? "snapshot" : "none",
      built: workspace.sha === snapshot.sha && !workspace.isRestored,
      attachMs: Math.round(performance.now() - startedAt),
      salvaged: salvage?.id,
      installError: installFailure?.message,
    };
  },

  async detach(call, { residents, bindings }) {
    await residents.get(call.resource);
    try {
      const binding = await bindings.detach(call);
      if (!binding) return { released: false, reason: "not-attached: It has no workspace." };
      const { salvage } = binding.outcome;
      return { released: true, leftBehind: salvage?.leftBehind, salvaged: salvage?.id };
    } catch (error) {
      const { code, message } = toFailure(error);
      if (code !== "workspace-busy" && code !== "salvage-failed") throw error;
      return { released: false, reason: `${code}: ${message}` };
    }
  },

  async threads({ resource, after }, { bindings }) {
    const views = await bindings.page({ resource, after });
    const next = views.length === threadsPerPage ? views.at(-1)?.id : undefined;
    return { threads: views.map(describe), next };
  },
};

/** Settled before the binding hears of the attach, so that a bad ref costs no workspace. */
async function targetOf(
  decision: AttachDecision,
  repositories: Repositories,
  resource: string,
  sha: string | undefined,
): Promise<Tip | null> {
  switch (decision.kind) {
    case "refuse":
      throw BerthError.from(decision.failure);
    case "reuse":
      return null;
    case "create":
      return repositories.resolve(resource, decision.ref, sha);
    case "keep":
      // A branch that was deleted under a thread must not lock it out of its workspace.
      if (!sha && !(await repositories.mirror(resource).branches()).has(decision.ref)) return null;
      return repositories.resolve(resource, decision.ref, sha);
    case "restore": {
      const salvage = await repositories.archive(resource).recall(decision.salvageId);
      if ((decision.ref ?? salvage.ref) !== salvage.ref || !salvage.sha.startsWith(sha ?? "")) {
        const message = `That work is on "${salvage.ref}" at ${salvage.sha}. Restore it without refHint and sha.`;
        throw new BerthError("bad-request", message);
      }
      return { ref: salvage.ref, sha: salvage.sha };
    }
  }
}

function describe({ context, tags, updatedAt }: BindingView): Output<"threads">["threads"][number] {
  const { resource, threadKey, ref, workspace, salvaged, call } = context;
  const settled = workspace ? "attached" : "detached";
  const moving = call?.type === "detach" ? "detaching" : "attaching";
  return {
    resource,
    threadKey,
    state: tags.includes("settled") ? settled : moving,
    ref,
    sha: workspace?.sha ?? null,
    salvaged: salvaged ?? undefined,
    updatedAt: new Date(updatedAt).toISOString(),
  };
}
