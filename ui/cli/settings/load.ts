import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import type { Option } from "commander";
import { type Settings, settings } from "../../../http/contract/settings.ts";
import { complaint, fromText, kebabCase, optionFor } from "../fields.ts";
import { absolutePath } from "../paths.ts";
import { type Given, invalidSettings, settingFields } from "./source.ts";
import { readVariables, variable } from "./variables.ts";

export interface SettingFlags {
  config?: string;
  data?: string;
}

/** The flags of these settings; by default, of all that are not secret. */
export function settingOptions(keys = Object.keys(settingFields)): Option[] {
  return Object.entries(settingFields)
    .filter(([key, field]) => keys.includes(key) && !field.writeOnly)
    .map(([key, field]) => optionFor(key, field));
}

/** The configuration. A flag wins over a variable, and a variable over the file. */
export async function loadSettings(flags: SettingFlags): Promise<Settings> {
  const given = [...(await readFile(flags.config)), ...readVariables(), ...readFlags(flags)];
  const checked = settings.safeParse(
    {
      data: join(xdgFolder("XDG_DATA_HOME", ".local/share"), "berth"),
      ...Object.fromEntries(given.map((setting) => [setting.key, meaningOf(setting)])),
    },
    { error: complaint },
  );
  if (checked.success) return checked.data;

  const problems = checked.error.issues.map(({ path, message }) => {
    const setting = given.findLast(({ key }) => key === path[0]);
    return `${setting?.place} ${message}.`;
  });
  throw invalidSettings(problems.join("\n"));
}

async function readFile(flag: string | undefined): Promise<Given[]> {
  const usual = ["config.yaml", "config.yml"].map((name) =>
    join(xdgFolder("XDG_CONFIG_HOME", ".config"), "berth", name),
  );
  const path = flag ?? variable("BERTH_CONFIG") ?? usual.find((place) => existsSync(place));
  if (path === undefined) return [];
  const { readSettingsFile } = await import("./file.ts");
  return readSettingsFile(absolutePath(path));
}

function readFlags(flags: object): Given[] {
  return Object.entries(flags)
    .filter(([key, value]) => key in settingFields && value !== undefined)
    .map(([key, value]) => ({ key, value, place: `--${kebabCase(key)}` }));
}

function meaningOf({ key, value, folder }: Given): unknown {
  const field = settingFields[key];
  if (!field || typeof value !== "string" || value === "") return value;
  return field.format === "path" ? absolutePath(value, folder) : fromText(field, value);
}

/** The XDG specification has a relative path ignored. */
function xdgFolder(name: string, usual: string): string {
  const folder = variable(name);
  return folder && isAbsolute(folder) ? folder : join(homedir(), usual);
}
