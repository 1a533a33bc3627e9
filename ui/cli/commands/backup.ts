import { statSync } from "node:fs";
import { join } from "node:path";
import { Argument, type Command } from "commander";
import type { Output } from "../../../http/client.ts";
import { connect, remoteUrl } from "../connect.ts";
import { usageError } from "../fields.ts";
import { liveServer } from "../local-server.ts";
import { absolutePath } from "../paths.ts";
import { loadSettings, settingOptions } from "../settings/load.ts";
import { note, report } from "../terminal/output.ts";
import { type CommonFlags, subcommand } from "./subcommand.ts";

const flaws = {
  changing: "kept changing while it was read, so its latest changes may be half there",
  "too-deep": "holds paths of over 4,000 bytes, which were left out",
};

const restoreNotes = `
The file is checked first. Then a running server is stopped, and the data that
is there is moved to a folder before-restore-<time> inside the data folder.`;

export function addBackupCommands(program: Command): void {
  subcommand(program, "backup", "Write all data to one file, while the server runs or not", [
    new Argument("[file]", "The file, or a folder for it (default: ./berth-<time>.backup)"),
  ]).action(backup);

  subcommand(program, "restore", "Replace the data with a backup's, and keep what was there", [
    new Argument("<file>", "A file that `berth backup` wrote"),
    ...settingOptions(["machines", "runsc"]),
  ])
    .addHelpText("after", restoreNotes)
    .action(async (file: string, flags: CommonFlags) => {
      const settings = await loadSettings(flags);
      // Otherwise this host's data would be replaced, by someone who means another's.
      if (isRemote(flags, settings.data)) {
        throw usageError(
          "BERTH_URL names a server, but a restore acts on a folder of this host. Run it on the server's host, or name the folder with --data.",
        );
      }
      const { restore } = await import("../host/backup.ts");
      await restore(absolutePath(file), settings, flags);
    });
}

function isRemote(flags: CommonFlags, data: string): boolean {
  const url = remoteUrl(flags);
  return url !== undefined && url.replace(/\/$/, "") !== liveServer(data)?.url;
}

async function backup(path: string | undefined, flags: CommonFlags): Promise<void> {
  const { data } = await loadSettings(flags);
  const remote = isRemote(flags, data);
  if (remote && !path?.startsWith("/")) {
    throw usageError(
      "The server at BERTH_URL writes the backup on its own host. Give the file's absolute path there.",
    );
  }
  const file = remote ? (path as string) : localFile(path ?? ".");
  const written: Output<"backup"> =
    remote || liveServer(data)
      ? await (await connect(flags)).client.backup({ file })
      : await (await import("../host/backup.ts")).backUpStopped(data, file);

  const { bytes } = written;
  const size = bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
  report(
    flags,
    written,
    `Wrote ${written.file} (${size})${remote ? " on the server's host" : ""}.`,
  );
  for (const { path, flaw, resource, threadKey } of written.inexact) {
    note(`${threadKey ? `The workspace of ${threadKey} in ${resource}` : path} ${flaws[flaw]}.`);
  }
}

function localFile(path: string): string {
  const given = absolutePath(path);
  const isFolder = path.endsWith("/") || statSync(given, { throwIfNoEntry: false })?.isDirectory();
  const time = new Date().toISOString().replace(/:|\.\d+/g, "");
  return isFolder ? join(given, `berth-${time}.backup`) : given;
}
