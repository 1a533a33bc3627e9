import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { systemPath } from "../host-tools.ts";
import { badRoot, isWithin } from "./confine.ts";

/** The real path of a folder that may be a root. Sandboxes see all of it. */
export function checkFolder(given: string, data: string, home: string): string {
  const folder = realpathSync(given);
  const exposes = (secret: string): boolean =>
    existsSync(secret) && isWithin(folder, realpathSync(secret));
  if (exposes(data) || exposes(home) || isWithin(data, folder)) {
    throw badRoot(
      "sandboxes would see the server's data or home folder. Give the root a folder of its own, " +
        "or name none to use the host's system",
    );
  }
  if (existsSync(join(folder, "oci-layout"))) {
    throw badRoot("it is an OCI layout. Name an archive of it: `tar -cf image.tar -C <folder> .`");
  }
  return folder;
}

/** Changes with any file in the folder, and reads none. */
export async function fingerprintFolder(folder: string): Promise<string> {
  const listing = spawn("find", [folder, "-xdev", "-printf", "%P %M %s %T@ %l\\0"], {
    env: { PATH: systemPath },
    stdio: ["ignore", "pipe", "ignore"],
  });
  listing.once("error", (error) => listing.stdout.destroy(error));
  const hash = createHash("sha256");
  for await (const chunk of listing.stdout) hash.update(chunk);
  return hash.digest("hex");
}
