import { stringify } from "yaml";
import { guestPaths, proxyPort } from "../guest/layout.ts";
import type { Ecosystem } from "./ecosystems/ecosystem.ts";
import type { NpmConfig } from "./npm-config.ts";
import { formatAuthority, isLoopback, parseAuthority, targetOf } from "./policy.ts";

/** What points a sandbox's programs at the proxy and the registries. It holds no credential. */
export interface GuestSettings {
  env: Record<string, string>;
  /** By path within the home. A repository's own settings override them, as on any machine. */
  homeFiles: Record<string, string>;
  loopbackTargets: string[];
}

export const proxyUrl = `http://127.0.0.1:${proxyPort}`;
const noProxy = "localhost,127.0.0.1,::1,0.0.0.0";

/** Left to itself, pnpm would put its store in the checkout, since the home is another mount. */
const pnpmStore = `${guestPaths.home}/.local/share/pnpm/store`;

const lines = (...parts: (string | false | undefined)[]): string =>
  `${parts.filter(Boolean).join("\n")}\n`;

export function guestSettings(
  config: NpmConfig,
  ecosystems: readonly Ecosystem[],
  allowHosts: readonly string[],
): GuestSettings {
  const { "": defaultRegistry, ...scoped } = config.registries;
  const registry = defaultRegistry?.replace(/\/$/, "");
  const urls = Object.values(config.registries).map((url) => new URL(url));
  // This variable slows every start of Node, so it is set only where corepack and yarn need it.
  const needsCertificates = config.hasOwnCertificates || Object.keys(config.credentials).length > 0;
  const loopbackTargets = [
    ...urls.map(targetOf),
    ...ecosystems.flatMap(({ sources }) => sources.map(({ url }) => targetOf(new URL(url)))),
    ...allowHosts.flatMap((entry) => parseAuthority(entry) ?? []),
  ].flatMap(({ host, port }) => (port && isLoopback(host) ? formatAuthority({ host, port }) : []));

  const berry = {
    httpProxy: proxyUrl,
    httpsProxy: proxyUrl,
    npmRegistryServer: registry,
    npmScopes: Object.fromEntries(
      Object.entries(scoped).map(([scope, url]) => [scope.slice(1), { npmRegistryServer: url }]),
    ),
    unsafeHttpWhitelist: urls.filter((url) => url.protocol === "http:").map((url) => url.hostname),
  };
  return {
    env: {
      HTTP_PROXY: proxyUrl,
      HTTPS_PROXY: proxyUrl,
      NO_PROXY: noProxy,
      http_proxy: proxyUrl,
      https_proxy: proxyUrl,
      no_proxy: noProxy,
      SSL_CERT_FILE: guestPaths.caBundle,
      ...(needsCertificates && { NODE_EXTRA_CA_CERTS: guestPaths.caBundle }),
      ...(registry && { COREPACK_NPM_REGISTRY: registry }),
      ...(config.signingKeys !== undefined && { COREPACK_INTEGRITY_KEYS: config.signingKeys }),
      ...Object.assign({}, ...ecosystems.map(({ env }) => env)),
    },
    homeFiles: {
      ".npmrc": lines(
        registry && `registry=${defaultRegistry}`,
        ...Object.entries(scoped).map(([scope, url]) => `${scope}:registry=${url}`),
        `cafile=${guestPaths.caBundle}`,
        "update-notifier=false",
        config.omitsResolved && "omit-lockfile-registry-resolved=true",
      ),
      ".yarnrc": lines(registry && `registry "${registry}"`, "disable-self-update-check true"),
      ".yarnrc.yml": stringify(berry),
      ".config/pnpm/rc": lines(`store-dir=${pnpmStore}`),
      ".config/pnpm/config.yaml": stringify({ storeDir: pnpmStore }),
    },
    loopbackTargets: [...new Set(loopbackTargets)],
  };
}
