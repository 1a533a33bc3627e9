/** Bash by name: `install`, `build`, `test` and any that an admin adds. */
export type Commands = Record<string, string>;

/** For a step that a repository's own time limit bounds: longer than the most that can be set. */
export const untimed = { timeoutMs: 24 * 60 * 60_000 };

/** What an admin registered. */
export interface Repository {
  resource: string;
  url: string;
  defaultRef: string | null;
  /** These replace the detected commands; an empty one turns that command off. */
  commands: Commands;
  /** A command that is not named here is `readonly`. */
  effects: Record<string, "readonly" | "mutating">;
  /**
   * Patterns for the tracked files that an admin's install command reads; it sees no others. Without
   * them, a command that Berth does not know sees the whole commit, and runs for each one.
   */
  installInputs: string[] | null;
  /** How many residents keep it warm. With none it is cold, and is built on demand. */
  residents: number;
  allowHosts: string[];
  /** What else its submodules and `.lfsconfig` may name; see `decideSource`. */
  allowSources: string[];
  /** A folder or an OCI image archive on the server; null for the host's own system. */
  rootFileSystem: string | null;
  provisioningTimeoutMs: number;
  /** Null leaves it to the server's setting. */
  worktreeTtlDays: number | null;
  diskBudgetMb: number | null;
  /** Changes with each rebuild. Nothing that was made for another edition is used again. */
  edition: string;
}

/** A commit on a branch. */
export interface Tip {
  ref: string;
  sha: string;
}

/** A package manager that the sandbox fetches from the registry, since the host may lack it. */
export interface Tool {
  name: "pnpm" | "yarn" | "bun";
  /** As `npm install` takes it, such as `pnpm@9.1.0`. */
  package: string;
}

/** How one commit is installed and built. */
export interface Recipe {
  /** Covers every tracked file that decides what an install gives. */
  lockfileHash: string;
  commands: Commands;
  tool: Tool | null;
  /** Patterns for what the install and the build leave in the checkout, which git must not list. */
  ignored?: string[];
  /** The root that it is installed on, pinned to its content; null for the host's own system. */
  rootFileSystem?: string | null;
}

/** A snapshot that is still to be made. */
export type Plan = Tip & Recipe;

/** An immutable, installed and built checkout. */
export interface Snapshot extends Plan {
  id: string;
  /** The names of the sealed trees that make it, topmost first. */
  lowers: string[];
  createdAt: string;
  /** Of a bare checkout that stands in for a resident's snapshot: why the resident had none. */
  cold?: string;
}

/** A thread's private layer over a snapshot. */
export interface Workspace extends Tip {
  id: string;
  repository: Repository;
  snapshot: Snapshot;
  /** The sealed trees below it: the snapshot's, unless it has other dependencies. */
  lowers: string[];
  /** How `sha` is installed. */
  recipe: Recipe;
  /** The `lockfileHash` of the dependencies that it holds; null after an install that failed. */
  installed: string | null;
  readonly: boolean;
  isRestored: boolean;
  /** The thread that it was copied from, and the caller's name for that call. */
  forkedFrom?: { threadKey: string; callId?: string };
}

/** Work that was saved from a workspace before its removal. */
export interface Salvage extends Tip {
  id: string;
  resource: string;
  threadKey: string;
  /** The name, or else the id, of the checkpoint that it was. */
  checkpoint?: string;
  /** The commits that it builds on. The archive keeps their history beside it. */
  bases: string[];
  /** Absent if git could not read the workspace. */
  leftBehind?: { uncommittedChanges: number; unpushedCommits: number };
  createdAt: string;
}
