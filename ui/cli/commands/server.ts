import type { Command } from "commander";
import { loadSettings, settingOptions } from "../settings/load.ts";
import { type CommonFlags, subcommand } from "./subcommand.ts";

const serveNotes = `
Each option is also a key of the configuration file (logLevel) and a variable
(BERTH_LOG_LEVEL). Tokens, such as BERTH_ADMIN_TOKEN, are only those two.

Ctrl-C stops everything. SIGTERM leaves commands running, for the next server.`;

/** The commands that act on this host. Each loads the server's code only when it runs. */
export function addServerCommands(program: Command): void {
  subcommand(program, "serve", "Run the server", settingOptions())
    .addHelpText("after", serveNotes)
    .action(async (flags: CommonFlags) => {
      const settings = await loadSettings(flags);
      const { serve } = await import("../host/serve.ts");
      await serve(settings, flags);
    });

  const stopSummary = "Stop the server and its sandboxes, also after a crash";
  subcommand(program, "stop", stopSummary, settingOptions(["runsc"])).action(
    async (flags: CommonFlags) => {
      const settings = await loadSettings(flags);
      const { stop } = await import("../host/stop.ts");
      await stop(settings, flags);
    },
  );

  const doctorSummary = "Check that this host can run Berth, and say how to fix what cannot";
  subcommand(program, "doctor", doctorSummary, settingOptions(["runsc", "redisUrl"])).action(
    async (flags: CommonFlags) => {
      const settings = await loadSettings(flags);
      const { doctor } = await import("../host/doctor.ts");
      await doctor(settings, flags);
    },
  );
}
