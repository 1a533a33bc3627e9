export interface PullRequest {
  number: number;
  state: "open" | "merged" | "closed";
  headSha: string;
  /** Its page, for people. */
  url: string;
}

/** What git answers when `origin` asks who it is, or why it has no answer. */
export type Login = { origin: string } & (
  | { username: string; password: string }
  | { refusal: string }
);

export type Access = "read" | "write";

/** One repository on the service that hosts it: GitHub, Gitea, or a plain git remote. */
export interface Forge {
  /** For git over HTTP. Undefined if Berth has no credential for this forge. */
  login(access: Access): Promise<Login | undefined>;
  /** Fails, with the way out, if Berth's credential cannot read the repository. */
  checkAccess(): Promise<void>;
  /** Those from this repository's own branch, not from a fork's of that name. Newest first. */
  pullRequests(branch: string): Promise<PullRequest[]>;
}
