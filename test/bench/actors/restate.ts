import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { scratch } from "../../support/repository.ts";
import { note } from "../measure.ts";
import { runInNamespaces } from "../namespaces.ts";
import type { Figures } from "./load.ts";

export const restateVersion = "1.8.1";

const dependencies = {
  "@restatedev/restate-server": restateVersion,
  "@restatedev/restate-sdk": "1.17.2",
  "@restatedev/xstate": "0.5.2",
};

/**
 * Restate reports to its makers at start and listens on every address, so it runs with its service
 * and its load in a network namespace that has only loopback.
 */
export async function measureRestate(defer, seconds: number): Promise<Figures> {
  const script = new URL("./restate-load.ts", import.meta.url);
  const child = runInNamespaces(["--net"], script, [install(), String(seconds)], {
    cwd: scratch("restate"),
    stdio: ["ignore", "pipe", "inherit"],
  });
  defer(() => child.kill("SIGKILL"));
  const [output, [exitCode]] = await Promise.all([text(child.stdout), once(child, "close")]);
  if (exitCode !== 0) throw new Error("Restate's side failed. It needs `unshare` and `ip`.");
  return JSON.parse(output);
}

function install() {
  const name = ["restate", ...Object.values(dependencies)].join("-");
  const folder = fileURLToPath(new URL(`../../../.tools/${name}`, import.meta.url));
  if (existsSync(join(folder, "package-lock.json"))) return folder;
  note(`Installing Restate into ${folder}`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, dependencies }));
  // An install script would report the install. Without its peers, it uses the XState that Berth does.
  const flags = ["--ignore-scripts", "--legacy-peer-deps", "--no-audit", "--no-fund"];
  execFileSync("npm", ["install", "--prefix", folder, ...flags], { stdio: ["ignore", 2, 2] });
  return folder;
}
