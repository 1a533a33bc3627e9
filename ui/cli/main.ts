#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { toFailure } from "../../actors/error.ts";
import { addActorCommands } from "./commands/actor.ts";
import { addBackupCommands } from "./commands/backup.ts";
import { addWorkspaceFileCommands } from "./commands/browse.ts";
import { addCheckpointCommands } from "./commands/checkpoint.ts";
import { addDebugCommand } from "./commands/debug.ts";
import { addExecCommand } from "./commands/exec.ts";
import { addPortCommand } from "./commands/port.ts";
import { addRepoCommands } from "./commands/repo/index.ts";
import { addSalvageCommands } from "./commands/salvage.ts";
import { addServerCommands } from "./commands/server.ts";
import { withCommonOptions } from "./commands/subcommand.ts";
import { addThreadCommands } from "./commands/thread.ts";
import { sentence, usageError } from "./fields.ts";
import { note, report } from "./terminal/output.ts";

/** Under `berth exec` the low codes are the command's, so Berth's own is that of env(1). */
const exitCodes = { failure: 1, usage: 2, execFailure: 125 };

const { version, description } = createRequire(import.meta.url)("../../../package.json");

const program = withCommonOptions(new Command("berth").description(description).version(version))
  .enablePositionalOptions()
  .exitOverride()
  .configureHelp({ subcommandTerm: (command) => command.name() })
  .configureOutput({ outputError: () => {} });
addServerCommands(program);
addRepoCommands(program);
addThreadCommands(program);
addCheckpointCommands(program);
addSalvageCommands(program);
addExecCommand(program);
addPortCommand(program);
addWorkspaceFileCommands(program);
addActorCommands(program);
addBackupCommands(program);
addDebugCommand(program);

// A common option counts wherever it stands: `berth --json repo list`.
program.hook("preAction", (_, command) => {
  for (const [name, value] of Object.entries(command.optsWithGlobals())) {
    command.setOptionValue(name, command.getOptionValue(name) ?? value);
  }
});

let commandName = "";
program.hook("preSubcommand", (_, command) => {
  commandName = command.name();
});

// A reader that has left, such as `head`, wants no more. Any other loss of a result is a failure.
process.stderr.on("error", () => {});
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code === "EPIPE") return;
  note(`berth: The output could not be written (${error.code}).`);
  process.exitCode = exitCodes.failure;
});

process.on("uncaughtException", (error) => {
  fail(error);
  process.exit();
});

await program.parseAsync().catch((error: unknown) => {
  if (!(error instanceof CommanderError)) return fail(error);
  if (error.exitCode === 0) return;
  if (error.code === "commander.help") process.exitCode = exitCodes.usage;
  else fail(usageError(explained(error)));
});

function explained({ code, message }: CommanderError): string {
  const problem = sentence(message.replace(/^error: /, "").replace(/\n\((.*)\)/, ". $1"));
  return ["exec", "spawn", "shell"].includes(commandName) && code === "commander.unknownOption"
    ? `${problem} If it is the command's own, put -- before the command.`
    : `${problem} See --help.`;
}

function fail(error: unknown): void {
  const { code, message, details } = toFailure(error);
  const [ownArguments = ""] = process.argv.join("\0").split("\0--\0");
  const json = ownArguments.split("\0").includes("--json");
  report({ json }, { error: `${code}: ${message}`, code, ...details }, "");
  note(`berth: ${code}: ${message}`);
  const failure = ["exec", "shell"].includes(commandName)
    ? exitCodes.execFailure
    : exitCodes.failure;
  process.exitCode = code === "usage" || code === "invalid-settings" ? exitCodes.usage : failure;
}
