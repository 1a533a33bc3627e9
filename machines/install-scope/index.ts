import { nodePart, nodeSettings } from "./node.ts";
import {
  cargoPart,
  editablePart,
  goPart,
  isToolchainManifest,
  pipPart,
  uvPart,
  venvPart,
} from "./other-languages.ts";
import { type Commit, nameOf, type Part, type TrackedFile } from "./part.ts";

export type { Commit, TrackedFile };

/**
 * How a commit's install divides into a shared dependency set and the rest. The set's install sees
 * its `inputs` and no other file, so nothing else can change what it gives.
 */
export interface InstallScope extends Omit<Part, "expects" | "rewritten" | "needsCommit"> {
  /** Null if the install sees the whole commit. */
  inputs: TrackedFile[] | null;
  /** Paths that it gets as empty files. */
  blanks: string[];
  rewritten: Record<string, string>;
}

/** Whether the scope depends on the text of a file at this path. */
export function isManifest(path: string): boolean {
  const name = nameOf(path);
  if (/(^|\/)node_modules\//.test(path)) return false;
  return (
    ["package.json", ".gitattributes"].includes(name) ||
    nodeSettings.includes(path) ||
    isToolchainManifest(path)
  );
}

/** Whether a change to this file could make another scope of it. */
export function changesScope(
  scope: InstallScope,
  { path, mode }: Omit<TrackedFile, "object">,
): boolean {
  const isOdd = !/^(100|000)/.test(mode) || /^node_modules\/|(^|\/)binding\.gyp$/.test(path);
  return isOdd || isManifest(path) || scope.reads(path);
}

/** `declared` matches the files that an admin says the command reads. */
export function scopeInstall(
  command: string,
  commit: Commit,
  declared?: (path: string) => boolean,
): InstallScope {
  const parts = declared
    ? [ownPart(command, declared, false)]
    : command.split("&&").map((text) => partOf(text.trim(), commit));
  // Attributes decide a file's line endings.
  const reads = (path: string): boolean =>
    path === ".gitattributes" || parts.some((part) => part.reads(path));
  const inputs = commit.files.filter(({ path }) => reads(path));
  const isLocked = parts.every((part) => part.isLocked);
  if (parts.some((part) => part.needsCommit) || inputs.some((file) => !isInMirror(file, commit))) {
    const whole = { command, completion: command, lacks: "nothing" } as const;
    return { ...whole, reads, isLocked, inputs: null, blanks: [], rewritten: {} };
  }

  const lacking = parts.map((part) => part.lacks);
  const isExpected = (path: string): boolean => parts.some((part) => part.expects?.(path));
  return {
    reads,
    isLocked,
    inputs,
    blanks: commit.files.map(({ path }) => path).filter((path) => isExpected(path) && !reads(path)),
    rewritten: Object.assign({}, ...parts.map((part) => part.rewritten)),
    command: parts.map((part) => part.command).join(" && "),
    completion: parts.map((part) => part.completion).join(" && "),
    lacks:
      (["from-sources", "from-inputs"] as const).find((it) => lacking.includes(it)) ?? "nothing",
  };
}

function partOf(command: string, commit: Commit): Part {
  for (const recognise of [nodePart, uvPart, venvPart, editablePart, pipPart, cargoPart, goPart]) {
    const part = recognise(command, commit);
    if (part) return part;
  }
  return ownPart(command, () => false, true);
}

function ownPart(command: string, reads: Part["reads"], needsCommit: boolean): Part {
  return { reads, command, completion: command, lacks: "nothing", isLocked: true, needsCommit };
}

/** Not so a submodule, what a link leads to, or a file that may be in Git LFS. */
function isInMirror({ path, mode }: TrackedFile, { texts }: Commit): boolean {
  if (!mode.startsWith("100")) return false;
  if (isManifest(path) || /\.(json|ya?ml|lock|sum|patch|prisma)$/.test(path)) return true;
  return ![...texts].some(
    ([name, text]) => nameOf(name) === ".gitattributes" && text.includes("filter=lfs"),
  );
}
