import { toFailure } from "../../actors/error.ts";
import { isNews, readiness } from "../../machines/binding/context.ts";
import { present } from "../../machines/narrowing.ts";
import { sandboxUser } from "../../sandbox/index.ts";
import {
  addressOf,
  type BindingView,
  threadsPerPage,
} from "../../workers/threads/binding-actors.ts";
import { noticeOf } from "../../workers/threads/notice.ts";
import type { Output } from "../contract/operations.ts";
import type { Handlers } from "./handler.ts";
import { isoDate } from "./iso-date.ts";

/** A detach that leaves the workspace for one of these reasons is an answer, and not an error. */
const reasonsToKeep = new Set(["workspace-busy", "run-held", "salvage-failed"]);

export const threads: Handlers<"attach" | "detach" | "runDeadline" | "threads"> = {
  async attach(input, { bindings, traces }) {
    const startedAt = performance.now();
    const [{ binding, choice }, trace] = await traces.during(addressOf(input), () =>
      bindings.attach(input),
    );
    const workspace = present(binding.workspace);
    const {
      recreated = false,
      salvage,
      installFailure,
      advanceFailure,
      eviction,
    } = binding.outcome;
    return {
      workspace: "/workspace",
      workspaceId: workspace.id,
      cold: workspace.snapshot.cold,
      ref: workspace.ref,
      sha: workspace.sha,
      user: sandboxUser,
      resident: present(binding.resident),
      recreated,
      ...readiness(workspace),
      attachMs: Math.round(performance.now() - startedAt),
      salvaged: salvage?.id ?? eviction?.salvaged,
      salvagedCheckpoints: binding.outcome.salvagedCheckpoints ?? eviction?.salvagedCheckpoints,
      installError: installFailure?.message,
      advanceError: advanceFailure && `${advanceFailure.code}: ${advanceFailure.message}`,
      evicted: eviction,
      notice: eviction && noticeOf(eviction),
      rebound: choice?.rebound,
      rebindRefused: choice?.rebindRefused,
      returned: choice?.returned,
      trace,
    };
  },

  async detach(input, { bindings }) {
    try {
      const { released, binding } = await bindings.detach(input);
      const salvage = released ? binding?.outcome.salvage : undefined;
      const eviction = binding?.eviction ?? null;
      const salvagedCheckpoints = eviction?.salvagedCheckpoints;
      if (released && !isNews(eviction)) {
        return {
          released,
          leftBehind: salvage?.leftBehind,
          salvaged: salvage?.id,
          salvagedCheckpoints,
        };
      }
      // A caller who names a workspace may be repeating a detach whose answer was lost.
      const salvaged = input.workspaceId && eviction?.salvaged;
      if (!isNews(eviction)) {
        return { released, reason: "not-attached: It has no workspace.", salvaged };
      }
      return {
        released,
        reason: `workspace-evicted: ${noticeOf(eviction)}`,
        salvaged: eviction.salvaged,
        salvagedCheckpoints,
      };
    } catch (error) {
      const { code, message } = toFailure(error);
      if (!reasonsToKeep.has(code)) throw error;
      return { released: false, reason: `${code}: ${message}` };
    }
  },

  async runDeadline(input, { bindings }) {
    const endsAt = await bindings.setDeadline(input);
    return { ok: true, runId: input.runId, deadline: isoDate(endsAt) };
  },

  async threads({ resource, after }, { bindings }) {
    const views = await bindings.page({ resource, after });
    const next = views.length === threadsPerPage ? views.at(-1)?.id : undefined;
    return { threads: views.filter(({ tags }) => !tags.includes("unlisted")).map(describe), next };
  },
};

function describe({ context, tags, updatedAt }: BindingView): Output<"threads">["threads"][number] {
  const { resource, threadKey, resident, ref, run, workspace, salvaged, eviction, call } = context;
  const settled = workspace ? "attached" : "detached";
  const moving = call?.type === "attach" ? "attaching" : "detaching";
  return {
    resource,
    threadKey,
    resident,
    state: tags.includes("settled") || tags.includes("checkpointing") ? settled : moving,
    asleep: tags.includes("asleep"),
    ref,
    sha: (workspace ?? eviction)?.sha ?? null,
    runId: run?.id,
    evicted: !workspace && eviction !== null,
    evictedWhy: workspace ? undefined : eviction?.reason,
    salvaged: salvaged ?? undefined,
    updatedAt: isoDate(updatedAt),
  };
}
