export interface TrackedFile {
  path: string;
  /** As git writes it. */
  mode: string;
  object: string;
}

/** What is known of a commit. */
export interface Commit {
  files: readonly TrackedFile[];
  /** The text of each file that `isManifest`. */
  texts: ReadonlyMap<string, string>;
}

/** What one package manager's install needs. */
export interface Part {
  /** Whether a file at this path, tracked or not, could change the dependency set. */
  reads(path: string): boolean;
  /** Files that must exist for the command to run. It gets them empty. */
  expects?(path: string): boolean;
  /** Manifests as the set's install gets them: without the repository's own scripts. */
  rewritten?: Record<string, string>;
  /** Makes the set. */
  command: string;
  /** Completes a checkout that sits on the set, and installs whatever it finds missing. */
  completion: string;
  /** What a checkout on the set still lacks: nothing, or what `completion` makes of these. */
  lacks: "nothing" | "from-inputs" | "from-sources";
  /** False if the result depends on what the registry holds that day. */
  isLocked: boolean;
  /** It may read any file, so nothing less than the whole commit will do. */
  needsCommit: boolean;
}

export const nameOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

export const folderOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf("/")));

export const isUnder = (folder: string, path: string): boolean =>
  folder === "" || path === folder || path.startsWith(`${folder}/`);

/** A path from the root, given a folder and a path from there. */
export function pathFrom(folder: string, relative: string): string {
  const parts: string[] = [];
  for (const part of `${folder}/${relative}`.replace(/^.*\/\/workspace\b/, "").split("/")) {
    if (part === "..") parts.pop();
    else if (part !== "" && part !== ".") parts.push(part);
  }
  return parts.join("/");
}

export const tracks = ({ files }: Commit, ...paths: string[]): boolean =>
  files.some(({ path }) => paths.includes(path));

export const hasSubmodules = ({ files }: Commit): boolean =>
  files.some(({ mode }) => mode === "160000");
