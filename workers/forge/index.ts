import { hideSettings } from "../secrets.ts";
import type { PullRequest } from "./forge.ts";
import { plainGit } from "./plain-git.ts";

export type { PullRequest };

export interface ForgeOptions {
  data: string;
}

export async function openForges(options: ForgeOptions): Promise<Forges> {
  hideSettings(options);
  return new Forges();
}

/** Finds the forge of a git URL, and holds the credentials for them all. */
export class Forges {
  /** Variables that let the host's git and git-lfs read that URL. Fails with `fetch-failed`. */
  async gitEnvironment(_url: string): Promise<Record<string, string>> {
    return {};
  }

  checkAccess(_url: string): Promise<void> {
    return plainGit().checkAccess();
  }

  pullRequests(_url: string, branch: string): Promise<PullRequest[]> {
    return plainGit().pullRequests(branch);
  }
}
