import { BerthError } from "../actors/error.ts";
import { cargoFiles, detectCargo } from "./detect/cargo.ts";
import type { RootFiles } from "./detect/detection.ts";
import { detectGo, goFiles } from "./detect/go.ts";
import { detectNode, nodeFiles } from "./detect/node.ts";
import { detectPython, pythonFiles } from "./detect/python.ts";
import type { Commands, Recipe } from "./repository.ts";

export type { RootFiles };

/** The files that detection looks at, by their path from a repository's root. */
export const detectedFiles = [...nodeFiles, ...pythonFiles, ...cargoFiles, ...goFiles];

/**
 * The commands for a commit: what an admin set, and for the rest what its files call for. Each
 * ecosystem whose `programs` the sandbox has adds its part to each command.
 */
export function detectCommands(
  files: RootFiles,
  given: Commands,
  programs: readonly string[],
): Pick<Recipe, "commands" | "tool" | "ignored"> {
  const texts = Object.fromEntries(
    Object.entries(files).map(([path, text]) => [path, text?.replace(/^\uFEFF/, "")]),
  );
  const found = [detectNode, detectPython, detectCargo, detectGo].flatMap((detect) => {
    try {
      return detect(texts, programs) ?? [];
    } catch (error) {
      if (error instanceof BerthError && "install" in given) return [];
      throw error;
    }
  });
  const parts = (name: string): string[] => found.flatMap(({ commands }) => commands[name] ?? []);
  const chosen = Object.entries<string>({
    install: parts("install").join(" && "),
    build:
      found.find(({ isOwnBuild }) => isOwnBuild)?.commands.build ?? parts("build").join(" && "),
    test: parts("test").join(" && "),
    ...given,
  });
  return {
    commands: Object.fromEntries(chosen.filter(([, command]) => command !== "")),
    tool: found.find(({ tool }) => tool)?.tool ?? null,
    ignored: found.flatMap(({ ignored = [] }) => ignored),
  };
}
