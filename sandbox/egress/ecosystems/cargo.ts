import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { guestPaths } from "../../guest/layout.ts";
import { cargoHomeOf, type HostPrograms } from "../../roots/host-programs.ts";
import {
  type Ecosystem,
  readToml,
  type Source,
  sourceAt,
  type Table,
  tableOf,
  variableName,
} from "./ecosystem.ts";

/** Cargo asks nothing of a private registry without a token. The proxy puts the real one in. */
const standInToken = "held-by-berth";

/** Cargo's registries, and the sources that replace others. */
export function readCargo(env: NodeJS.ProcessEnv, { rust }: HostPrograms): Ecosystem {
  const [config = {}, credentials = {}] = ["config", "credentials"].map((name) => {
    const path = join(cargoHomeOf(env), name);
    return readToml(existsSync(path) ? path : `${path}.toml`);
  });
  const sources: Source[] = [];

  /** Answers the index as a sandbox may know it. One in a host's folder is left out. */
  function add(index: unknown, token?: unknown): string | undefined {
    const [, protocol = "", address = ""] = /^(sparse\+)?(.*)/.exec(String(index)) ?? [];
    const source = sourceAt(address, env);
    if (!source) return undefined;
    const authorization = typeof token === "string" ? token : source.authorization;
    sources.push({ ...(protocol ? sparse(source.url) : source), authorization });
    return protocol + source.url;
  }

  const registries: Record<string, Table> = {};
  const inEnv = Object.keys(env).flatMap(
    (name) =>
      /^CARGO_REGISTRIES_(.+)_INDEX$/.exec(name)?.[1]?.toLowerCase().replaceAll("_", "-") ?? [],
  );
  for (const name of new Set([...Object.keys(tableOf(config.registries)), ...inEnv])) {
    const setting = (key: string): unknown =>
      env[`CARGO_REGISTRIES_${variableName(`${name}_${key}`)}`] ??
      tableOf(tableOf(credentials.registries)[name])[key] ??
      tableOf(tableOf(config.registries)[name])[key];
    const index = add(setting("index"), setting("token"));
    if (!index) continue;
    // A variable's name does not say which of the two a manifest uses.
    for (const spelling of inEnv.includes(name) ? [name, name.replaceAll("-", "_")] : [name]) {
      registries[spelling] = { index, token: standInToken };
    }
  }

  const given = Object.entries(tableOf(config.source)).map(([name, entry]) => ({
    name,
    entry: tableOf(entry),
  }));
  const source: Record<string, Table> = {};
  for (const { name, entry } of given) source[name] = { registry: add(entry.registry) };
  const isUsable = (name: unknown): boolean =>
    String(name) in registries || source[String(name)]?.registry !== undefined;
  for (const { name, entry } of given) {
    const replacement = entry["replace-with"];
    if (isUsable(replacement)) source[name] = { ...source[name], "replace-with": replacement };
    else if (!isUsable(name)) delete source[name];
  }

  const settings = {
    http: { cainfo: guestPaths.caBundle },
    registry: { "global-credential-providers": ["cargo:token"] },
    registries,
    source,
  };
  return {
    sources,
    defaults: rust && !source["crates-io"] ? () => publicIndex(rust.cargo) : undefined,
    // Cargo reads this folder in each one above a project, so a repository's own settings win.
    files: { "/.cargo/config.toml": stringify(settings) },
    env: {},
    certificateFiles: [env.CARGO_HTTP_CAINFO, tableOf(config.http).cainfo],
  };
}

function sparse(url: string): Source {
  return {
    url,
    async downloads(fetchText) {
      const { dl } = JSON.parse(await fetchText(new URL("config.json", url)));
      return String(dl).replace(/[^/]*\{.*/, "");
    },
  };
}

/** No command prints it. It is the one such address in the program. */
async function publicIndex(cargo: string): Promise<Source[]> {
  const program = await readFile(cargo);
  const start = program.indexOf("sparse+https://index.");
  const index = /https:\/\/[\w.-]+\//.exec(program.toString("latin1", start, start + 100))?.[0];
  return start >= 0 && index ? [sparse(index)] : [];
}
