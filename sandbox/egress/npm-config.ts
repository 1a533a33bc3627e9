import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { rootCertificates } from "node:tls";
import { promisify } from "node:util";
import { parse } from "ini";
import { BerthError } from "../../actors/error.ts";
import { findNodeTool, hostNode } from "../roots/node-install.ts";

/** How the host's npm reaches its registries. */
export interface NpmConfig {
  /** Registry URLs, without credentials, by scope. The default one is under "". */
  registries: Record<string, string>;
  /** `Authorization` values, by the `//host[:port]/path/` that they are for. */
  credentials: Record<string, string>;
  /** Every certificate authority that the host trusts. */
  certificates: string[];
  /** Whether npm or Node was told to trust more than Node does by itself. */
  hasOwnCertificates: boolean;
  proxies: { http?: string; https?: string; except: string };
  /** Whether lockfiles leave the registry's address out. */
  omitsResolved: boolean;
  /** The public keys that corepack checks the registry against, where the host names its own. */
  signingKeys: string | undefined;
}

type Settings = Record<string, unknown>;

const systemBundles = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

const text = (value: unknown): string => (typeof value === "string" ? value : "");

const readOptional = (path: unknown): Promise<string> =>
  readFile(text(path), "utf8").catch(() => "");

export async function readNpmConfig(env: NodeJS.ProcessEnv): Promise<NpmConfig> {
  const listed = await askNpm(env);
  // npm prints no secret, so those come from where it says that it reads them.
  const settings = { ...(await readSettings(listed, env)), ...listed };
  const credentials = credentialsIn(settings);
  const registries: NpmConfig["registries"] = {};
  for (const [key, value] of Object.entries(settings)) {
    const scope = /^(?:(@[^:]+):)?registry$/.exec(key);
    if (!scope || !URL.canParse(text(value))) continue;
    const { protocol, host, pathname, username, password } = new URL(text(value));
    const place = `//${host}${pathname.replace(/\/?$/, "/")}`;
    registries[scope[1] ?? ""] = protocol + place;
    if (username) credentials[place] ??= basic(decodeURIComponent(`${username}:${password}`));
  }

  const own = [
    ...(await Promise.all([settings.cafile, env.NODE_EXTRA_CA_CERTS].map(readOptional))),
    settings.ca,
  ];
  const systemCertificates = await readCertificates([env.SSL_CERT_FILE, ...systemBundles]);
  const trusted = systemCertificates.length > 0 ? systemCertificates : rootCertificates;
  const proxy = (scheme: string): string =>
    env[`${scheme}_proxy`] || env[`${scheme.toUpperCase()}_PROXY`] || "";
  return {
    registries,
    credentials,
    certificates: [...new Set([...trusted, ...certificatesIn(own)])],
    hasOwnCertificates: certificatesIn(own).length > 0,
    proxies: {
      https: text(settings["https-proxy"]) || text(settings.proxy) || proxy("https"),
      http: text(settings.proxy) || proxy("http") || proxy("https"),
      except: [settings.noproxy, proxy("no")].flat().join(","),
    },
    omitsResolved: settings["omit-lockfile-registry-resolved"] === true,
    signingKeys: env.COREPACK_INTEGRITY_KEYS,
  };
}

async function askNpm(env: NodeJS.ProcessEnv): Promise<Settings> {
  const npm = findNodeTool("npm");
  if (!npm) return {};
  const args = ["config", "list", "--json", "--no-update-notifier", "--logs-max=0"];
  const [program, ...rest] = npm.endsWith(".js") ? [hostNode(), npm] : [npm];
  try {
    // Outside any project, whose .npmrc is not the host's.
    const { stdout } = await promisify(execFile)(program as string, [...rest, ...args], {
      env,
      cwd: "/",
    });
    const listed: Settings = JSON.parse(stdout);
    return Object.fromEntries(
      Object.entries(listed).filter(([, value]) => !text(value).includes("***")),
    );
  } catch (cause) {
    const message =
      "npm cannot list the host's registries. Run `npm config list`, and fix what it reports.";
    throw new BerthError("bad-npm-config", message, { cause });
  }
}

async function readSettings(listed: Settings, env: NodeJS.ProcessEnv): Promise<Settings> {
  const files = await Promise.all([listed.globalconfig, listed.userconfig].map(readOptional));
  const expand = (value: string): string =>
    value.replace(/\$\{([^${}?]+)\??\}/g, (_, name) => env[name] ?? "");
  const fromFiles = files
    .flatMap((file) => Object.entries(parse(file)))
    .map(([key, value]) => [expand(key), typeof value === "string" ? expand(value) : value]);
  const fromEnv = Object.entries(env).flatMap(([name, value]) => {
    const key = /^npm_config_(.+)/i.exec(name)?.[1];
    if (!key || !value) return [];
    return [[key.startsWith("//") ? key : key.toLowerCase().replace(/(?!^)_/g, "-"), value]];
  });
  return Object.fromEntries([...fromFiles, ...fromEnv]);
}

function credentialsIn(settings: Settings): Record<string, string> {
  const credentials: Record<string, string> = {};
  for (const key of Object.keys(settings)) {
    const place = /^(\/\/.+):(?:_authToken|_auth|_password)$/.exec(key)?.[1];
    if (!place) continue;
    const [token, auth, username, password] = ["_authToken", "_auth", "username", "_password"].map(
      (name) => text(settings[`${place}:${name}`]),
    );
    const pair = username && password && basic(`${username}:${Buffer.from(password, "base64")}`);
    const authorization = (token && `Bearer ${token}`) || (auth && `Basic ${auth}`) || pair;
    if (authorization) credentials[place.replace(/\/?$/, "/")] = authorization;
  }
  return credentials;
}

export const basic = (pair: string): string => `Basic ${Buffer.from(pair).toString("base64")}`;

/** Those in the files at these paths. */
export async function readCertificates(paths: unknown[]): Promise<string[]> {
  return certificatesIn(await Promise.all(paths.map(readOptional)));
}

/** Takes the certificates alone, since a PEM file may hold a private key too. */
function certificatesIn(sources: unknown[]): string[] {
  const pattern = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
  return sources.flat().map(text).join("\n").replaceAll("\\n", "\n").match(pattern) ?? [];
}
