import { BerthError, toFailure } from "../../actors/error.ts";
import { hideSecrets, hideSettings } from "../secrets.ts";
import type { Access, Forge, PullRequest } from "./forge.ts";
import { loginEnvironment } from "./git-login.ts";
import { Gitea } from "./gitea.ts";
import type { AppIdentity } from "./github/app.ts";
import { appKeyFrom } from "./github/app-key.ts";
import { GitHub } from "./github/github.ts";
import { readKeyFile } from "./key-file.ts";
import { plainGit } from "./plain-git.ts";
import { remoteOf, slugOn } from "./remote.ts";
import { type SshOptions, sshEnvironment } from "./ssh.ts";

export type { PullRequest };

export interface ForgeOptions extends SshOptions {
  githubUrl: string;
  githubToken?: string;
  githubAppId?: string;
  githubAppKey?: string;
  githubAppKeyFile?: string;
  giteaUrl?: string;
  giteaToken?: string;
  gitTokens?: { origin: string; username: string; password: string }[];
}

/** Finds the forge of a git URL, and holds the credentials for them all. */
export interface Forges {
  /** Variables that let the host's git and git-lfs use that URL. Fails with `fetch-failed`. */
  gitEnvironment(url: string, access?: Access): Promise<Record<string, string>>;
  /** Fails with `not-in-installation` or a `forge-` code. Other remotes are left to their clone. */
  checkAccess(url: string): Promise<void>;
  /** Newest first; none for a plain git remote. Fails rather than give half an answer. */
  pullRequests(url: string, branch: string): Promise<PullRequest[]>;
}

/** Checks the keys that the settings name, and calls no forge. */
export async function openForges(options: ForgeOptions): Promise<Forges> {
  const { githubUrl, githubToken, giteaUrl, giteaToken, gitTokens = [] } = options;
  hideSettings(options);
  hideSecrets(...gitTokens.map(({ password }) => password));
  if (giteaToken && !giteaUrl) throw invalid("giteaToken needs giteaUrl, the server it is for.");
  const ssh = await sshEnvironment(options);
  const servers = [
    ...(giteaUrl ? [new Gitea(giteaUrl, giteaToken)] : []),
    new GitHub(githubUrl, githubToken, await appIdentity(options)),
  ];

  function forgeOf(url: string): Forge {
    const remote = remoteOf(url);
    for (const server of servers) {
      const slug = remote && slugOn(server.url, remote);
      if (slug) return server.repository(slug);
    }
    return plainGit;
  }

  /** Over SSH it is the key that reads, whatever a token may do. */
  const isHttp = (url: string): boolean => remoteOf(url)?.isHttp ?? false;

  return {
    async gitEnvironment(url, access = "read") {
      if (!isHttp(url)) return ssh;
      const own = await forgeOf(url)
        .login(access)
        .catch((error) => {
          const message = `Could not get a token for ${url}. ${toFailure(error).message}`;
          throw new BerthError("fetch-failed", message);
        });
      const login = own ?? gitTokens.find(({ origin }) => origin === new URL(url).origin);
      // The host's git may be set to reach this URL over SSH.
      return { ...ssh, ...(login && loginEnvironment(login)) };
    },
    checkAccess: (url) => (isHttp(url) ? forgeOf(url) : plainGit).checkAccess(),
    pullRequests: (url, branch) => forgeOf(url).pullRequests(branch),
  };
}

async function appIdentity(options: ForgeOptions): Promise<AppIdentity | undefined> {
  const { githubAppId: id, githubAppKey, githubAppKeyFile: file } = options;
  if (githubAppKey && file) throw invalid("Set githubAppKey or githubAppKeyFile, not both.");
  const text = file ? await readKeyFile("githubAppKeyFile", file) : githubAppKey;
  if (!id && text === undefined) return undefined;
  if (!id || text === undefined) {
    throw invalid("A GitHub App needs both githubAppId and its key, as githubAppKeyFile.");
  }
  const privateKey = appKeyFrom(text, file ? `githubAppKeyFile ${file}` : "githubAppKey");
  hideSecrets(...[text, privateKey].flatMap((pem) => pem.match(/[\w+/]{40,}/g) ?? []));
  return { id, privateKey };
}

function invalid(message: string): BerthError {
  return new BerthError("invalid-settings", message);
}
