import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { BerthError } from "../../actors/error.ts";
import { present } from "../../machines/narrowing.ts";
import type { Repository } from "../../machines/repository.ts";
import type { Admitted } from "../../workers/residents/registry.ts";
import { stateOf } from "../../workers/residents/view.ts";
import type { Output } from "../contract/operations.ts";
import type { Call, Handlers } from "./handler.ts";

export const registration: Handlers<"onboard" | "reconfigure" | "record"> = {
  async onboard({ evictColdest = false, ...given }, call) {
    const { githubUrl, provisioningTimeoutMs } = call.settings;
    const { resource } = given;
    const repository: Repository = {
      url: `${githubUrl.replace(/\/$/, "")}/${resource.replace(/^repo:/, "")}.git`,
      defaultRef: null,
      commands: {},
      effects: {},
      residents: 1,
      installInputs: null,
      allowHosts: [],
      allowSources: [],
      rootFileSystem: null,
      worktreeTtlDays: null,
      diskBudgetMb: null,
      provisioningTimeoutMs,
      edition: randomUUID(),
      ...given,
    };
    await checkSources(repository, call);
    return { resource, ...outcomeOf(await call.registry.onboard(repository, evictColdest)) };
  },

  async reconfigure({ resource, evictColdest = false, ...change }, call) {
    await call.residents.get(resource);
    await checkSources(change, call);
    const admitted = await call.registry.reconfigure(resource, () => change, evictColdest);
    await call.upkeep.reconfigure(resource);
    return { ...recordOf(present(admitted.view.context.repository)), ...outcomeOf(admitted) };
  },

  record: async ({ resource }, { residents }) => recordOf(await residents.repository(resource)),
};

/** Before the registry hears of it, so that a mistake evicts nobody and breaks nothing. */
async function checkSources(
  { url, rootFileSystem }: Partial<Repository>,
  { runner }: Call,
): Promise<void> {
  if (url?.startsWith("/") && !existsSync(url)) {
    const message = `There is no repository at ${url} on the server. Check the path.`;
    throw new BerthError("repository-not-found", message);
  }
  if (rootFileSystem && !existsSync(rootFileSystem)) {
    const message = `There is nothing at ${rootFileSystem} on the server. Check the path.`;
    throw new BerthError("bad-root-file-system", message);
  }
  if (url) await runner.forges.checkAccess(url);
}

function outcomeOf({ view, evicted }: Admitted): Omit<Output<"onboard">, "resource"> {
  return { state: stateOf(view), evicted: evicted.length > 0 ? evicted.map(recordOf) : undefined };
}

function recordOf({ edition: _, ...record }: Repository): Output<"record"> {
  return record;
}
