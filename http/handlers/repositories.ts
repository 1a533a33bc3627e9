import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { BerthError } from "../../actors/error.ts";
import { present } from "../../machines/narrowing.ts";
import { type ResidentView, reasonOf, stateOf } from "../../workers/residents.ts";
import type { Output } from "../contract/operations.ts";
import type { Handlers } from "./handler.ts";

type Removed = Output<"offboard">["removed"];

export const repositories: Handlers<"onboard" | "progress" | "status" | "residents" | "offboard"> =
  {
    async onboard(input, { residents, settings }) {
      const { resource } = input;
      const slug = resource.replace(/^repo:/, "");
      const url = input.url ?? `${settings.githubUrl.replace(/\/$/, "")}/${slug}.git`;
      if (url.startsWith("/") && !existsSync(url)) {
        const message = `There is no repository at ${url} on the server. Check the path.`;
        throw new BerthError("repository-not-found", message);
      }
      await residents.onboard({
        resource,
        url,
        defaultRef: input.defaultRef ?? null,
        commands: input.commands ?? {},
        effects: input.effects ?? {},
        residents: 1,
        allowHosts: input.allowHosts ?? [],
        rootFileSystem: input.rootFileSystem ?? null,
        worktreeTtlDays: input.worktreeTtlDays ?? null,
        diskBudgetMb: input.diskBudgetMb ?? null,
        edition: randomUUID(),
        provisioningTimeoutMs: input.provisioningTimeoutMs ?? settings.provisioningTimeoutMs,
      });
      return { resource, state: "onboarding" };
    },

    async *progress({ resource }, { residents, runner, request }) {
      await residents.get(resource);
      const settled = residents.settled(resource, request.signal);
      yield* runner.provisioner.progress(resource).follow(settled);
      const view = await settled;
      yield { type: "settled", state: stateOf(view), reason: reasonOf(view) };
    },

    async status({ resource }, { residents, runner }) {
      const view = await residents.get(resource);
      const { snapshot, plan, repository } = view.context;
      return {
        resource,
        state: stateOf(view),
        reason: reasonOf(view),
        inFlight: runner.gate.inFlight(resource),
        spares: runner.readySpares(resource),
        snapshot: snapshot && {
          ref: snapshot.ref,
          sha: snapshot.sha,
          lockfileHash: snapshot.lockfileHash,
          createdAt: snapshot.createdAt,
        },
        commands: present(snapshot ?? plan ?? repository).commands,
      };
    },

    async residents(_, { residents, bindings }) {
      const rows = (await residents.all()).map(async (view) => {
        const { snapshot, plan, repository } = view.context;
        const { resource, url, defaultRef } = present(repository);
        return {
          resource,
          url,
          state: stateOf(view),
          reason: reasonOf(view),
          defaultRef: (snapshot ?? plan)?.ref ?? defaultRef,
          sha: snapshot?.sha ?? null,
          lockfileHash: snapshot?.lockfileHash ?? null,
          threads: (await bindings.holding(resource)).length,
        };
      });
      return { cap: null, draining: null, residents: await Promise.all(rows) };
    },

    async offboard({ resource, dryRun = false }, { residents, bindings }) {
      const view = await residents.get(resource);
      const threads: { threadKey: string; salvaged?: string }[] = dryRun
        ? (await bindings.holding(resource)).map((threadKey) => ({ threadKey }))
        : await residents.offboard(resource);
      const workspaces: Removed = threads.map(({ threadKey, salvaged }) => ({
        kind: "workspace",
        name: threadKey,
        salvaged,
      }));
      return { resource, dryRun, removed: [...workspaces, ...partsOf(view)] };
    },
  };

function partsOf({ id, context: { snapshot, plan, repository } }: ResidentView): Removed {
  const parts: Removed = [];
  if (snapshot) parts.push({ kind: "snapshot", name: `${snapshot.ref}@${snapshot.sha}` });
  if (snapshot || plan) parts.push({ kind: "mirror", name: present(repository).url });
  return [...parts, { kind: "resident", name: id }];
}
