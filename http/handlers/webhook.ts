import type { z } from "zod";
import { identityOf } from "../../workers/forge/remote.ts";
import type { Services } from "../../workers/services.ts";
import type { Delivery, webhook } from "../contract/webhook.ts";

/** A delivery only says where to look. What changed is learnt from the fetch. */
export async function receiveDelivery(
  delivery: Delivery,
  { residents }: Services,
): Promise<z.output<typeof webhook.output>> {
  const { event, payload } = delivery;
  if (!callsForRefresh(delivery)) return { event, refreshing: [] };
  const named = Object.values(payload.repository ?? {}).flatMap(
    (url) => identityOf(url ?? "") ?? [],
  );
  const refreshing = (await residents.all()).flatMap(({ context: { repository } }) =>
    repository && named.includes(identityOf(repository.url) ?? "") ? [repository.resource] : [],
  );
  await Promise.all(refreshing.map((resource) => residents.refresh(resource)));
  return { event, refreshing };
}

/** A refresh also reclaims the threads whose branch is deleted or whose pull request is over. */
function callsForRefresh({ event, payload }: Delivery): boolean {
  if (event === "pull_request") return payload.action === "closed";
  return event === "push" || event === "delete";
}
