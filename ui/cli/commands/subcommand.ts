import { Argument, type Command, Option } from "commander";
import { usageError } from "../fields.ts";
import { type SettingFlags, settingOptions } from "../settings/load.ts";
import type { OutputFlags } from "../terminal/output.ts";

export type CommonFlags = SettingFlags & OutputFlags;

export function withCommonOptions(command: Command): Command {
  const common = [
    new Option("--json", "Print the result, or the error, as JSON"),
    new Option("--config <path>", "The configuration file (default: ~/.config/berth/config.yaml)"),
    ...settingOptions(["data"]),
  ];
  for (const option of common) command.addOption(option.helpGroup("Common options:"));
  return command;
}

/** Adds a command with its own options, then those that every command has. */
export function subcommand(
  parent: Command,
  name: string,
  summary: string,
  parts: (Argument | Option)[] = [],
): Command {
  const command = parent.command(name).description(summary);
  for (const part of parts) {
    if (part instanceof Argument) command.addArgument(part);
    else if (part.name() !== "data") command.addOption(part);
  }
  return withCommonOptions(command);
}

export function repoArgument(name = "<repo>"): Argument {
  const forms =
    "A GitHub slug, a git URL or a path; once onboarded, also repo:owner/name or its name";
  return new Argument(name, forms).argParser((text) => {
    if (text.trim() === "") throw usageError("<repo> is empty. Write . for this folder.");
    return text.trim();
  });
}
