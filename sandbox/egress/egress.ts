import type { Socket } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import type { SandboxLog } from "../contract.ts";
import type { NodeInstall } from "../node-install.ts";
import { issue, openAuthority } from "./authority.ts";
import { type GuestSettings, guestSettings } from "./guest-settings.ts";
import { readNpmConfig } from "./npm-config.ts";
import { EgressProxy } from "./proxy.ts";
import { Registries } from "./registries.ts";
import { Upstream } from "./upstream.ts";

export interface Egress {
  /** The authorities that sandboxes trust: the host's, and the proxy's own. */
  caBundle: string;
  guestSettings(allowHosts: readonly string[]): GuestSettings;
  /** Serves one sandbox's connections. */
  proxyFor(allowHosts: () => readonly string[]): (socket: Socket) => void;
  /** Streams in flight go on to their end. */
  close(): void;
}

export interface EgressOptions {
  folder: string;
  env: NodeJS.ProcessEnv;
  node: NodeInstall;
  log: SandboxLog | undefined;
}

/** Guests choose the names, so the identities kept for them need a bound. */
const maxIdentities = 64;

export async function openEgress({ folder, env, node, log }: EgressOptions): Promise<Egress> {
  const [config, authority] = await Promise.all([readNpmConfig(env), openAuthority(folder)]);
  const identities = new Map<string, Promise<SecureContext>>();
  function identityFor(host: string): Promise<SecureContext> {
    if (identities.size > maxIdentities) identities.clear();
    const identity = identities.get(host) ?? issue({ host, authority }).then(createSecureContext);
    identities.set(host, identity);
    return identity;
  }
  const upstream = new Upstream(config);
  const proxy = new EgressProxy({ registries: new Registries(config), upstream, identityFor, log });
  return {
    caBundle: `${[...config.certificates, authority.cert].join("\n")}\n`,
    guestSettings: (allowHosts) => guestSettings(config, node, allowHosts),
    proxyFor: (allowHosts) => (socket) => proxy.accept(socket, { allowHosts }),
    close: () => upstream.close(),
  };
}
