import { z } from "zod";
import type { Forge, PullRequest } from "./forge.ts";
import { ownPullRequests, pullRequestList } from "./pull-requests.ts";
import type { Slug } from "./remote.ts";
import { advising, type Caller, RestApi } from "./rest-api.ts";

/** Gitea cannot list by branch, so a long history is read only this far back. */
const recentlyClosed = 200;

/** One Gitea server. */
export class Gitea {
  readonly url: string;
  readonly #api: RestApi;
  readonly #caller: Caller;

  constructor(url: string, token: string | undefined) {
    this.url = url;
    this.#api = new RestApi(`${url.replace(/\/+$/, "")}/api/v1`, { accept: "application/json" });
    this.#caller = { name: token ? "giteaToken" : "an anonymous caller", token };
  }

  repository(slug: Slug): Forge {
    const { token } = this.#caller;
    const { origin } = new URL(this.url);
    const refused = advising(
      `Gitea does not show ${slug.owner}/${slug.name} to Berth. Check the name, and that giteaToken has the scope read:repository and belongs to a user who may read it.`,
    );
    const lookUp = { route: "GET /repos/{owner}/{name}", parameters: slug, answer: z.object({}) };
    return {
      login: async () => (token ? { origin, username: "oauth2", password: token } : undefined),
      checkAccess: async () => {
        if (token) await this.#api.call(this.#caller, lookUp).catch(refused);
      },
      pullRequests: (branch) => this.#pullRequests(slug, branch).catch(refused),
    };
  }

  async #pullRequests(slug: Slug, branch: string): Promise<PullRequest[]> {
    const listing = (query: object) => ({
      route: "GET /repos/{owner}/{name}/pulls",
      parameters: { ...slug, ...query, limit: 50 },
      answer: pullRequestList,
    });
    // The open ones come first, so that one which closes meanwhile is in the second list.
    const open = await this.#api.list(this.#caller, listing({ state: "open", sort: "oldest" }));
    const closed = await this.#api.list(
      this.#caller,
      listing({ state: "closed", sort: "recentupdate" }),
      recentlyClosed,
    );
    // Once a branch is deleted, only the label still names it.
    return ownPullRequests([...open, ...closed].filter(({ head }) => head.label === branch));
  }
}
