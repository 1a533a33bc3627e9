import type { Command } from "commander";
import { loadSettings, settingOptions } from "../settings/load.ts";
import { type CommonFlags, subcommand } from "./subcommand.ts";

/** The commands that act on this host. Each loads the server's code only when it runs. */
export function addServerCommands(program: Command): void {
  withSettings(subcommand(program, "serve", "Run the server"))
    .addHelpText("after", "\nCtrl-C stops everything. SIGTERM leaves commands running for the next server.")
    .action(async (flags: CommonFlags) => {
      const settings = await loadSettings(flags);
      await (await import("../host/serve.ts")).serve(settings, flags);
    });

  withSettings(subcommand(program, "stop", "Stop the server and its sandboxes, also after a crash"), [
    "runsc",
  ]).action(async (flags: CommonFlags) => {
    const settings = await loadSettings(flags);
    await (await import("../host/stop.ts")).stop(settings, flags);
  });
}

function withSettings(command: Command, keys?: string[]): Command {
  for (const option of settingOptions(keys)) {
    if (!command.options.some(({ long }) => long === option.long)) command.addOption(option);
  }
  return command;
}
