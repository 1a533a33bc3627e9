/** What the host may ask about files. Each path must stay in `root`. */
export type FileQuery = { path: string; root?: string } & (
  | { ask: "read" }
  /** Answers a tar. */
  | { ask: "pack"; exclude: string[] }
  /** The rest answer JSON, one document to a line. */
  | { ask: "list"; depth: number; exclude: string[]; limit: number; after?: string }
  | { ask: "stat"; follow: boolean }
  | { ask: "make-folder" }
  | { ask: "move"; to: string; overwrite: boolean }
  | { ask: "remove"; recursive: boolean }
  | { ask: "watch"; exclude: string[] }
);

export type Query<Ask extends FileQuery["ask"]> = Extract<FileQuery, { ask: Ask }>;

export interface FileWrite {
  path: string;
  root?: string;
  /** By default the old file's. */
  mode?: number;
  /** The content is a tar, to be unpacked into the folder at `path`. */
  isArchive?: boolean;
}

/** The most that a line of JSON holds: two paths, with every byte escaped. */
export const maxLineBytes = 64 * 1024;

export const fileErrorCodes = [
  "path-escape",
  "file-not-found",
  "not-a-file",
  "not-a-folder",
  "file-exists",
  "folder-not-empty",
  "file-refused",
  "bad-archive",
  "too-large",
] as const;
