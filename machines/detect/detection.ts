import { parse, TomlError } from "smol-toml";
import { BerthError } from "../../actors/error.ts";
import type { Commands, Tool } from "../repository.ts";

/** The text of those of `detectedFiles` that a commit has. */
export type RootFiles = Partial<Record<string, string>>;

/** What one ecosystem's files call for. */
export interface Detection {
  commands: Commands;
  /** The repository wrote this build itself, so it covers the other languages if it needs them. */
  isOwnBuild?: boolean;
  tool?: Tool | null;
  /** As lines of a `.gitignore`. */
  ignored?: string[];
}

export function badManifest(name: string, format: string, problem: string): BerthError {
  const advice = "Fix it, or give the install command yourself.";
  return new BerthError("bad-manifest", `${name} is not valid ${format} (${problem}). ${advice}`);
}

export function parseToml<Shape>(name: string, text: string): Shape {
  try {
    return parse(text, { integersAsBigInt: "asNeeded" }) as Shape;
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const problem = error.message.replace(/^[^:]*: |\n.*/gs, "");
    throw badManifest(name, "TOML", `line ${error.line}: ${problem}`);
  }
}
