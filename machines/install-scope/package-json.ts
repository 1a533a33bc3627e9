import { type Commit, folderOf, pathFrom } from "./part.ts";

const earlyScripts = ["pnpm:devPreinstall", "preinstall"];
const lateScripts = [
  "install",
  "postinstall",
  "prepublish",
  "preprepare",
  "prepare",
  "postprepare",
];

/** Scripts that read no source file. */
const fixedScript =
  /^(npx (-y |--yes )?)?(husky( install)?|patch-package|only-allow \w+)( \|\| true)?$/;

const dependencyFields = [
  ...["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"],
  ...["overrides", "resolutions", "pnpm", "catalog", "catalogs", "patchedDependencies"],
];

export interface Manifest {
  path: string;
  fields: Record<string, unknown> & { scripts?: Record<string, unknown> };
}

export function manifestAt(path: string, { texts }: Commit): Manifest | undefined {
  try {
    return { path, fields: { ...JSON.parse(texts.get(path) ?? "") } };
  } catch {
    return undefined;
  }
}

/** The paths that dependencies name, and the manifests found there, which may name more. */
export function localDependencies(
  projects: Manifest[],
  nested: Manifest[],
  settings: string,
): { targets: string[]; copied: Manifest[] } {
  const pathsIn = (text: string, folder: string): string[] =>
    [...text.matchAll(/(?:\b(?:file|link|portal):|"(?=\.\.?[/"]))([^"'\n#]*)/g)].map(([, path]) =>
      pathFrom(folder, String(path).trim()),
    );
  const targets = new Set(pathsIn(settings, ""));
  const visited = new Set<Manifest>();
  const copied = (): Manifest[] => nested.filter(({ path }) => targets.has(folderOf(path)));
  for (let next = [...projects, ...copied()]; next.length > 0; ) {
    for (const manifest of next) {
      visited.add(manifest);
      const text = JSON.stringify(dependencyFields.map((field) => manifest.fields[field]));
      for (const path of pathsIn(text, folderOf(manifest.path))) targets.add(path);
    }
    next = copied().filter((manifest) => !visited.has(manifest));
  }
  return { targets: [...targets], copied: copied() };
}

function scriptsOf({ fields }: Manifest, names: string[]): string[] {
  return names.flatMap((name) => (fields.scripts?.[name] ? String(fields.scripts[name]) : []));
}

export const hasScripts = (manifest: Manifest): boolean =>
  scriptsOf(manifest, [...earlyScripts, ...lateScripts]).length > 0;

export const offersPrograms = ({ fields }: Manifest): boolean =>
  "bin" in fields || "bin" in Object(fields.directories);

export function withoutScripts({ path, fields }: Manifest): [string, string] {
  return [path, `${JSON.stringify({ ...fields, scripts: undefined }, null, 2)}\n`];
}

export const scriptsReadSources = (manifest: Manifest): boolean =>
  scriptsOf(manifest, lateScripts).some((script) => !fixedScript.test(script));

/** A script that runs first may change what is installed. */
export const steersInstall = (manifest: Manifest): boolean =>
  scriptsOf(manifest, earlyScripts).some((script) => !fixedScript.test(script));
