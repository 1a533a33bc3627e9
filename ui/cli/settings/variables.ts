import { closest, distance } from "fastest-levenshtein";
import { kebabCase } from "../fields.ts";
import { type Given, invalidSettings, settingFields } from "./source.ts";

export function variableFor(key: string): string {
  return `BERTH_${kebabCase(key).replaceAll("-", "_").toUpperCase()}`;
}

/** Later ones win. */
const keysByVariable = new Map([
  ["REDIS_URL", "redisUrl"],
  ...Object.keys(settingFields).map((key) => [variableFor(key), key] as const),
]);

const knownVariables = [...keysByVariable.keys(), "BERTH_CONFIG", "BERTH_URL", "BERTH_TOKEN"];

/** A variable's value. An empty one counts as unset. */
export function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

/** The `BERTH_` variables that mean nothing to Berth, each with the nearest that does. */
export function strayVariables(): { name: string; nearest: string }[] {
  return Object.keys(process.env)
    .filter((name) => /^BERTH_/i.test(name) && !knownVariables.includes(name))
    .map((name) => ({ name, nearest: closest(name.toUpperCase(), knownVariables) }));
}

export function readVariables(): Given[] {
  const typo = strayVariables().find(({ name, nearest }) => isSlip(name.toUpperCase(), nearest));
  if (typo) throw invalidSettings(`${typo.name} is not a setting. Did you mean ${typo.nearest}?`);
  return [...keysByVariable]
    .map(([place, key]) => ({ key, place, value: variable(place) }))
    .filter(({ value }) => value !== undefined);
}

/** One wrong letter, or two swapped. Anything further off may belong to another program. */
function isSlip(typed: string, meant: string): boolean {
  const letters = (name: string) => [...name].sort().join("");
  return distance(typed, meant) <= (letters(typed) === letters(meant) ? 2 : 1);
}
