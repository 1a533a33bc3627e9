import { BerthError } from "../../actors/error.ts";
import { present } from "../../machines/narrowing.ts";
import { maxAllowedHosts } from "../contract/limits.ts";
import type { Handlers } from "./handler.ts";

export const egress: Handlers<"allow"> = {
  async allow({ resource, hosts, remove }, { registry, upkeep }) {
    const edit = remove ? without : including;
    const { view } = await registry.reconfigure(
      resource,
      ({ allowHosts }) => ({ allowHosts: edit(allowHosts, hosts) }),
      false,
    );
    await upkeep.reconfigure(resource);
    return { allowHosts: present(view.context.repository).allowHosts };
  },
};

function including(allowed: string[], hosts: string[]): string[] {
  const all = [...new Set([...allowed, ...hosts])];
  if (all.length <= maxAllowedHosts) return all;
  const message = `A repository may allow ${maxAllowedHosts} hosts. Remove some, or use a wildcard.`;
  throw new BerthError("bad-request", message);
}

/** A mistyped entry must not pass for a host that is closed again. */
function without(allowed: string[], hosts: string[]): string[] {
  const stranger = hosts.find((host) => !allowed.includes(host));
  if (!stranger) return allowed.filter((host) => !hosts.includes(host));
  const message = `${stranger} is not among the entries, which are: ${allowed.join(", ") || "none"}.`;
  throw new BerthError("bad-request", message);
}
