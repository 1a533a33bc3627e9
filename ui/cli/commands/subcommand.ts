import { type Command, Option } from "commander";
import { type SettingFlags, settingOptions } from "../settings/load.ts";
import type { OutputFlags } from "../terminal/output.ts";

export type CommonFlags = SettingFlags & OutputFlags;

/** Adds a command with the options that every command has. */
export function subcommand(parent: Command, usage: string, summary: string): Command {
  const command = parent.command(usage).description(summary);
  const common = [
    new Option("--json", "Print the result, or the error, as JSON"),
    new Option("--config <path>", "The configuration file (default: ~/.config/berth/config.yaml)"),
    ...settingOptions(["data"]),
  ];
  for (const option of common) command.addOption(option.helpGroup("Common options:"));
  return command;
}
