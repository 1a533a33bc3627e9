import { lockfiles, nodeFiles, type PackageManager } from "../detect/node.ts";
import {
  hasScripts,
  localDependencies,
  type Manifest,
  manifestAt,
  offersPrograms,
  scriptsReadSources,
  steersInstall,
  withoutScripts,
} from "./package-json.ts";
import {
  type Commit,
  folderOf,
  hasSubmodules,
  isUnder,
  nameOf,
  type Part,
  pathFrom,
  tracks,
} from "./part.ts";

/** Flags that name no file, and leave the install in this folder. */
const plainFlag =
  "--(?:no-)?(?:frozen-lockfile|immutable|lockfile|package-lock|save|audit|fund|progress|" +
  "prefer-offline|legacy-peer-deps|ignore-scripts|ignore-engines|non-interactive|silent|force|" +
  "prod|production|(?:omit|include|loglevel)=\\w+)";
const plainInstall = new RegExp(`^(npm|pnpm|yarn|bun) (?:ci|install|i)((?: ${plainFlag})*)$`);

export const nodeSettings = [
  ...[".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", "bunfig.toml"],
  ...[".pnpmfile.cjs", ".pnpmfile.mjs"],
];

const rootFiles = new Set([...nodeFiles, ...nodeSettings]);

/** Patches, yarn's own files, and what Prisma and the makers of git hooks read as they are installed. */
const sideFiles =
  /(^|\/)(patches|\.yarn)\/|\.(patch|diff|prisma)$|^\.pnp\.|^\.?(lefthook|simple-git-hooks)[.-]/;

/** Undefined unless the command is a plain install by npm, pnpm, yarn or bun. */
export function nodePart(command: string, commit: Commit): Part | undefined {
  const [, manager, flags = ""] = plainInstall.exec(command) ?? [];
  const root = manifestAt("package.json", commit);
  if (!manager || !root) return undefined;

  const settings = nodeSettings.map((name) => commit.texts.get(name) ?? "").join("\n");
  const isMonorepo = "workspaces" in root.fields || /^packages:/m.test(settings);
  const nested = [...commit.texts.keys()]
    .filter((path) => path.endsWith("/package.json"))
    .flatMap((path) => manifestAt(path, commit) ?? []);
  const members = isMonorepo ? nested : [];
  const { targets, copied } = localDependencies([root, ...members], nested, settings);
  const named = new Set(settings.match(/[\w@./-]+/g)?.map((word) => pathFrom("", word)));

  const projects = [root, ...members];
  // A member's programs are linked only once their files are there.
  const hasPrograms = members.some(offersPrograms);
  // Installing again runs the root's scripts under any manager, but the members' only under these.
  const completesMembers = manager === "npm" || manager === "pnpm";

  return {
    reads: (path) =>
      rootFiles.has(path) ||
      sideFiles.test(path) ||
      named.has(path) ||
      (isMonorepo && /^(package\.(json5?|yaml)|\.npmrc)$/.test(nameOf(path))) ||
      targets.some((target) => isUnder(target, path)),
    rewritten: Object.fromEntries(projects.filter(hasScripts).map(withoutScripts)),
    command,
    completion: completionOf(manager, flags) ?? command,
    lacks: projects.some(scriptsReadSources)
      ? "from-sources"
      : projects.some(hasScripts) || hasPrograms
        ? "from-inputs"
        : "nothing",
    isLocked: tracks(commit, ...lockfiles[manager as PackageManager]),
    needsCommit:
      projects.some(steersInstall) ||
      (!completesMembers && (hasPrograms || members.some(hasScripts))) ||
      copied.some(hasScripts) ||
      targets.includes("") ||
      ((isMonorepo || targets.length > 0) && hasSubmodules(commit)) ||
      // Members that are copied rather than linked, and a hook that loads other files.
      /inject-?workspace|install-links|\brequire\(|^import /im.test(settings) ||
      projects.some(({ fields }) => /"injected"/.test(JSON.stringify([fields.dependenciesMeta]))) ||
      commit.files.some(
        ({ path, mode }) =>
          path.startsWith("node_modules/") ||
          (isMonorepo &&
            (mode === "120000" || /\/package\.(json5|yaml)$/.test(path)) &&
            isAmongMembers(path, members)) ||
          (nameOf(path) === "binding.gyp" && (isMonorepo || path === "binding.gyp")),
      ),
  };
}

function completionOf(manager: string, flags: string): string | undefined {
  if (manager === "npm")
    return `npm install${flags} --no-save --prefer-offline --no-audit --no-fund`;
  // pnpm would go by the manifests' times, and skip the scripts.
  if (manager === "pnpm") return `pnpm install${flags} --config.optimistic-repeat-install=false`;
  return undefined;
}

/** A link, or a manifest that is not JSON, where a member could be. */
function isAmongMembers(path: string, members: Manifest[]): boolean {
  const parents = members.map((member) => folderOf(folderOf(member.path))).filter(Boolean);
  return nameOf(path).startsWith("package.") || parents.includes(folderOf(path));
}
