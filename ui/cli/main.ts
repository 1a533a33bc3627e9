#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { toFailure } from "../../actors/error.ts";
import { addServerCommands } from "./commands/server.ts";
import { note } from "./terminal/output.ts";

const { version } = createRequire(import.meta.url)("../../../package.json");
const program = new Command("berth").version(version).enablePositionalOptions().exitOverride();
addServerCommands(program);

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode && 2;
  } else {
    const { code, message } = toFailure(error);
    note(`berth: ${code}: ${message}`);
    process.exitCode = 1;
  }
}
