import type { Socket } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import type { SandboxesOptions, SandboxLog } from "../contract.ts";
import { guestPaths } from "../guest/layout.ts";
import type { HostPrograms } from "../roots/host-programs.ts";
import { issue, openAuthority } from "./authority.ts";
import { readEcosystems } from "./ecosystems/index.ts";
import { type GuestSettings, guestSettings } from "./guest-settings.ts";
import { readCertificates, readNpmConfig } from "./npm-config.ts";
import { type Caller, EgressProxy } from "./proxy.ts";
import { Registries } from "./registries.ts";
import { Sources } from "./sources.ts";
import { Upstream } from "./upstream.ts";

export interface Egress {
  /** For every root, by path: the authorities that sandboxes trust, and the registries' addresses. */
  files: Record<string, string>;
  guestSettings(allowHosts: readonly string[]): GuestSettings;
  /** Serves one sandbox's connections. */
  proxyFor(caller: Caller): (socket: Socket) => void;
  /** Streams in flight go on to their end. */
  close(): void;
}

export interface EgressOptions extends Pick<SandboxesOptions, "serveDoor"> {
  folder: string;
  env: NodeJS.ProcessEnv;
  programs: Promise<HostPrograms>;
  log: SandboxLog | undefined;
}

/** Guests choose the names, so the identities kept for them need a bound. */
const maxIdentities = 64;

export async function openEgress(options: EgressOptions): Promise<Egress> {
  const { folder, env, programs, log, serveDoor } = options;
  const [npm, authority] = await Promise.all([readNpmConfig(env), openAuthority(folder)]);
  const ecosystems = readEcosystems(env, await programs);
  const trusted = await readCertificates(ecosystems.flatMap((part) => part.certificateFiles));
  const config = { ...npm, certificates: [...new Set([...npm.certificates, ...trusted])] };
  const identities = new Map<string, Promise<SecureContext>>();
  function identityFor(host: string): Promise<SecureContext> {
    if (identities.size > maxIdentities) identities.clear();
    const identity = identities.get(host) ?? issue({ host, authority }).then(createSecureContext);
    identities.set(host, identity);
    return identity;
  }
  const upstream = new Upstream(config);
  const sources: Sources = new Sources(ecosystems, (url) =>
    upstream.text(url, sources.authorization(url)),
  );
  const proxy = new EgressProxy({
    registries: new Registries(config, sources),
    upstream,
    identityFor,
    serveDoor,
    log,
  });
  return {
    files: Object.assign(
      { [guestPaths.caBundle]: `${[...config.certificates, authority.cert].join("\n")}\n` },
      ...ecosystems.map(({ files }) => files),
    ),
    guestSettings: (allowHosts) => guestSettings(config, ecosystems, allowHosts),
    proxyFor: (caller) => (socket) => proxy.accept(socket, caller),
    close: () => upstream.close(),
  };
}
