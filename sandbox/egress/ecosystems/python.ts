import { join } from "node:path";
import { stringify } from "smol-toml";
import { guestPaths } from "../../guest/layout.ts";
import { ask, type HostPrograms, homeOf } from "../../roots/host-programs.ts";
import { basic } from "../npm-config.ts";
import {
  type Ecosystem,
  type FetchText,
  readText,
  readToml,
  type Source,
  sourceAt,
  tableOf,
  variableName,
  wordsOf,
} from "./ecosystem.ts";

interface Index extends Source {
  name?: string;
  default?: boolean;
  explicit?: boolean;
}

/** pip's and uv's indexes. If only one of the two is set up, the other follows it. */
export function readPython(env: NodeJS.ProcessEnv, programs: HostPrograms): Ecosystem {
  const settings = readPipSettings(env, programs);
  const ofPip = listed(settings["index-url"], settings["extra-index-url"], env);
  const ofUv = readUvIndexes(env);
  const pip = ofPip.length > 0 ? ofPip : ofUv.filter(({ explicit }) => !explicit);
  const uv = ofUv.length > 0 ? ofUv : ofPip;

  const urls = (indexes: Index[]): string => indexes.map(({ url }) => url).join(" ");
  const pipLines = Object.entries({
    "index-url": urls(pip.filter((index) => index.default).slice(0, 1)),
    "extra-index-url": urls(pip.filter((index) => !index.default)),
    "trusted-host": pip.flatMap(({ url }) => /^http:\/\/([^/]+)/.exec(url)?.[1] ?? []).join(" "),
    cert: guestPaths.caBundle,
    "disable-pip-version-check": "true",
  }).flatMap(([key, value]) => (value ? `${key} = ${value}\n` : []));
  const isReplaced = [pip, uv].every((indexes) => indexes.some((index) => index.default));
  return {
    // An index keeps its files beside its `simple` pages.
    sources: [...ofPip, ...ofUv].map(({ url, authorization }) => ({
      url: url.replace(/\/\+?simple\/?$/, "/"),
      authorization,
    })),
    defaults: isReplaced ? undefined : (fetchText) => publicIndex(env, programs, fetchText),
    files: {
      "/etc/pip.conf": `[global]\n${pipLines.join("")}`,
      "/etc/uv/uv.toml": stringify({
        "python-downloads": "never",
        index: uv.map(({ authorization: _, ...index }) => index),
      }),
    },
    env: {},
    certificateFiles: [settings.cert, env.REQUESTS_CA_BUNDLE],
  };
}

function listed(main: unknown, extra: unknown, env: NodeJS.ProcessEnv): Index[] {
  const at = (word: string, isDefault: boolean): Index[] => {
    const [, name, address = word] = /^([\w.-]+)=(.*)/.exec(word) ?? [];
    const source = sourceAt(address, env);
    return source ? [{ ...source, name, default: isDefault }] : [];
  };
  return [
    ...wordsOf(extra).flatMap((word) => at(word, false)),
    ...wordsOf(main).flatMap((word) => at(word, true)),
  ];
}

const configFolders = (env: NodeJS.ProcessEnv): { system: string[]; user: string } => ({
  system: [...(env.XDG_CONFIG_DIRS || "/etc/xdg").split(":")],
  user: env.XDG_CONFIG_HOME || join(homeOf(env), ".config"),
});

/** In pip's own order: each file overrides those before it, and the environment all of them. */
function readPipSettings(env: NodeJS.ProcessEnv, { python }: HostPrograms): Record<string, string> {
  const { system, user } = configFolders(env);
  const named = env.PIP_CONFIG_FILE;
  const own = [join(homeOf(env), ".pip/pip.conf"), join(user, "pip/pip.conf")];
  const paths = [
    ...system.map((folder) => join(folder, "pip/pip.conf")),
    "/etc/pip.conf",
    ...(named && readText(named) ? [] : own),
    ...(python ? [join(python.prefix, "pip.conf")] : []),
    ...(named ? [named] : []),
  ];
  const sections: Record<string, Record<string, string>> = { global: {}, install: {}, env: {} };
  const set = (section: string, key: string, value: string): void => {
    Object.assign(sections[section] ?? {}, { [key.toLowerCase().replaceAll("_", "-")]: value });
  };
  for (const path of named === "/dev/null" ? [] : paths) {
    let section = "";
    const text = readText(path).replace(/^[ \t]*[#;].*/gm, "");
    // A line that is indented further than its key continues the value.
    const parts = /^([ \t]*)(?:\[(.+)\]|([\w-]+)[ \t]*[=:](.*(?:\s*\n\1[ \t]+\S.*)*))/gm;
    for (const [, , heading, key, value = ""] of text.matchAll(parts)) {
      if (key) set(section, key, value.trim());
      else section = String(heading);
    }
  }
  for (const [name, value] of Object.entries(env)) {
    if (name.startsWith("PIP_") && value) set("env", name.slice("PIP_".length), value);
  }
  return Object.assign({}, ...Object.values(sections));
}

/** In the order in which uv asks them. */
function readUvIndexes(env: NodeJS.ProcessEnv): Index[] {
  const { system, user } = configFolders(env);
  const usual = [user, ...system, "/etc"].map((folder) => join(folder, "uv/uv.toml"));
  const inFiles = (env.UV_CONFIG_FILE ? [env.UV_CONFIG_FILE] : usual)
    .map(readToml)
    .flatMap((file) => [
      ...[file.index ?? []].flat().flatMap((entry): Index[] => {
        const { url, name, default: isDefault, explicit } = tableOf(entry) as Partial<Index>;
        const source = sourceAt(String(url), env);
        return source ? [{ ...source, name, default: isDefault, explicit }] : [];
      }),
      ...[file, tableOf(file.pip)].flatMap((part) =>
        listed(part["index-url"], part["extra-index-url"], env),
      ),
    ]);
  const inEnv = listed(
    env.UV_DEFAULT_INDEX || env.UV_INDEX_URL,
    [env.UV_INDEX, env.UV_EXTRA_INDEX_URL],
    env,
  );
  const isShadowed = (index: Index, earlier: Index): boolean =>
    Boolean((index.default && earlier.default) || (index.name && index.name === earlier.name));
  return [...inEnv, ...inFiles]
    .filter((index, at, all) => !all.slice(0, at).some((earlier) => isShadowed(index, earlier)))
    .map((index) => {
      const [username = "", password = ""] = ["USERNAME", "PASSWORD"].map(
        (part) => env[`UV_INDEX_${variableName(index.name ?? "")}_${part}`],
      );
      return username || password
        ? { ...index, authorization: basic(`${username}:${password}`) }
        : index;
    });
}

const describeIndex = `
import glob, os, sys, sysconfig
for folder in (os.path.dirname(os.__file__) + "/ensurepip/_bundled", sysconfig.get_config_var("WHEEL_PKG_DIR")):
    sys.path += glob.glob(f"{folder}/pip-*.whl")
from pip._internal.models.index import PyPI
print(PyPI.simple_url, f"https://{PyPI.file_storage_domain}/")
`;

async function publicIndex(
  env: NodeJS.ProcessEnv,
  { python, uv }: HostPrograms,
  fetchText: FetchText,
): Promise<Source[]> {
  const ofPip = python && (await ask(python.program, ["-I", "-c", describeIndex], env));
  if (ofPip) return wordsOf(ofPip).map((url) => ({ url }));
  const help = uv && (await ask(uv, ["pip", "install", "--help"], env));
  const index = /default:\s+<?(https:[^\s>)]+)/.exec(help ?? "")?.[1];
  if (!index) return [];
  // uv does not know where the files are, but any package's page does.
  const page = await fetchText(new URL(`${index}/pip/`));
  return [index, ...wordsOf(/href="(https:\/\/[^/"]+)/.exec(page)?.[1])].map((url) => ({ url }));
}
