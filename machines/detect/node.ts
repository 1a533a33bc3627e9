import type { Commands, Tool } from "../repository.ts";
import { badManifest, type Detection, type RootFiles } from "./detection.ts";

/** Lockfiles by package manager. With several and no `packageManager`, the first one wins. */
export const lockfiles = {
  pnpm: ["pnpm-lock.yaml"],
  yarn: ["yarn.lock"],
  bun: ["bun.lock", "bun.lockb"],
  npm: ["package-lock.json", "npm-shrinkwrap.json"],
};
export type PackageManager = keyof typeof lockfiles;
const packageManagers = Object.keys(lockfiles) as PackageManager[];

export const nodeFiles = ["package.json", ...Object.values(lockfiles).flat()];

interface Manifest {
  packageManager?: unknown;
  scripts?: Record<string, unknown>;
  workspaces?: unknown;
  dependencies?: object;
  devDependencies?: object;
  optionalDependencies?: object;
}

export function detectNode(files: RootFiles): Detection | undefined {
  if (files["package.json"] === undefined) return undefined;
  const manifest = parseManifest(files["package.json"]);

  const lockfileOf = (name: PackageManager): string | undefined =>
    lockfiles[name].map((file) => files[file]).find((text) => text !== undefined);
  const declared = /^(npm|pnpm|yarn|bun)@(\d[\w.-]*)/.exec(String(manifest.packageManager));
  const name =
    (declared?.[1] as PackageManager | undefined) ??
    packageManagers.find((candidate) => lockfileOf(candidate) !== undefined) ??
    "npm";
  const lockfile = lockfileOf(name);
  const tool = name === "npm" ? null : toolFor(name, declared?.[2], lockfile ?? "");

  const commands: Commands = {};
  if (lockfile !== undefined || declared || hasDependencies(manifest)) {
    commands.install = installCommand(tool, lockfile !== undefined);
  }
  for (const script of ["build", "test"]) {
    if (manifest.scripts?.[script]) commands[script] = `${name} run ${script}`;
  }
  return { commands, tool, isOwnBuild: "build" in commands };
}

function parseManifest(text: string): Manifest {
  try {
    return JSON.parse(text) ?? {};
  } catch (error) {
    throw badManifest("package.json", "JSON", (error as Error).message);
  }
}

function hasDependencies(manifest: Manifest): boolean {
  const { dependencies, devDependencies, optionalDependencies, workspaces } = manifest;
  const names = Object.keys({ ...dependencies, ...devDependencies, ...optionalDependencies });
  return names.length > 0 || workspaces !== undefined;
}

/**
 * The release for each lockfile format, newest first, as [lowest format, release]. Another release
 * would rewrite the lockfile, and so refuse to install from it.
 */
const releases: Record<"pnpm" | "yarn", [number, string][]> = {
  pnpm: [
    [9, "10"],
    [6, "8"],
    [5.4, "7"],
    [0, "6"],
  ],
  yarn: [
    [10, "4"],
    [9, "4.14"],
    [7, "4.13"],
    [5, "3"],
    [1, "2"],
    [0, "1"],
  ],
};

function toolFor(name: Tool["name"], declared: string | undefined, lockfile: string): Tool {
  if (name === "bun") return { name, package: `bun@${declared ?? 1}` };
  // yarn 1 writes no format.
  const format = /^(?:lockfileVersion|__metadata:\s+version): *['"]?([\d.]+)/m.exec(lockfile)?.[1];
  const version = declared ?? releases[name].find(([lowest]) => Number(format ?? 0) >= lowest)?.[1];
  const isBerry = name === "yarn" && Number.parseInt(String(version), 10) >= 2;
  return { name, package: `${isBerry ? "@yarnpkg/cli-dist" : name}@${version}` };
}

/** With a lockfile, exactly what it says. Without one, an install that does not write one. */
function installCommand(tool: Tool | null, isLocked: boolean): string {
  if (!tool) return isLocked ? "npm ci" : "npm install --no-package-lock";
  if (tool.package.startsWith("@yarnpkg/")) {
    return isLocked ? "yarn install --immutable" : "yarn install --no-immutable";
  }
  if (isLocked) return `${tool.name} install --frozen-lockfile`;
  return `${tool.name} install ${tool.name === "bun" ? "--no-save" : "--no-lockfile"}`;
}
