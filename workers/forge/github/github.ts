import { z } from "zod";
import { toFailure } from "../../../actors/error.ts";
import type { Access, Forge, Login, PullRequest } from "../forge.ts";
import { ownPullRequests, pullRequestList } from "../pull-requests.ts";
import type { Slug } from "../remote.ts";
import { advising, type Caller, isRefusal, RestApi } from "../rest-api.ts";
import { type AppIdentity, GitHubApp, type Permissions } from "./app.ts";

const anonymous: Caller = { name: "an anonymous caller" };

/** github.com, or a GitHub Enterprise. Where its App is not installed, its token is used. */
export class GitHub {
  readonly url: string;
  readonly #api: RestApi;
  readonly #app: GitHubApp | undefined;
  readonly #user: Caller | undefined;

  constructor(url: string, token: string | undefined, app: AppIdentity | undefined) {
    this.url = url;
    this.#api = new RestApi(apiUrlOf(url), {
      accept: "application/vnd.github+json",
      "x-github-api-version": "2022-11-28",
    });
    this.#app = app && new GitHubApp(this.#api, app);
    this.#user = token ? { name: "githubToken", token } : undefined;
  }

  repository(slug: Slug): Forge {
    return {
      login: (access) => this.#login(slug, access),
      checkAccess: () => this.#checkAccess(slug),
      pullRequests: (branch) => this.#pullRequests(slug, branch),
    };
  }

  async #login(slug: Slug, contents: Access): Promise<Login | undefined> {
    const { origin } = new URL(this.url);
    const { token, refusal } = await this.#caller(slug, { contents });
    if (token) return { origin, username: "x-access-token", password: token };
    // Reading a public repository needs no login, and git then never shows this.
    return refusal ? { origin, refusal: toFailure(refusal).message } : undefined;
  }

  async #checkAccess(slug: Slug): Promise<void> {
    if (!this.#app && !this.#user) return;
    this.#app?.forget(slug);
    const call = { route: "GET /repos/{owner}/{name}", parameters: slug, answer: z.object({}) };
    await this.#as(slug, { contents: "read" }, (caller) => this.#api.call(caller, call));
  }

  async #pullRequests(slug: Slug, branch: string): Promise<PullRequest[]> {
    const call = {
      route: "GET /repos/{owner}/{name}/pulls",
      parameters: { ...slug, head: `${slug.owner}:${branch}`, state: "all", per_page: 100 },
      answer: pullRequestList,
    };
    const all = await this.#as(slug, { pull_requests: "read" }, (caller) =>
      this.#api.list(caller, call),
    );
    return ownPullRequests(all.filter(({ head }) => head.ref === branch));
  }

  /** Asks with the best credential there is, and once more if an App's token was revoked. */
  async #as<Answer>(
    slug: Slug,
    permissions: Permissions,
    ask: (caller: Caller) => Promise<Answer>,
  ): Promise<Answer> {
    for (let isFirst = true; ; isFirst = false) {
      const caller = await this.#caller(slug, permissions);
      try {
        return await ask(caller);
      } catch (error) {
        if (caller.refusal && isRefusal(error, 401, 403, 404)) throw caller.refusal;
        if (isRefusal(error, 401, 404)) this.#app?.forget(slug);
        if (isFirst && this.#app && isRefusal(error, 401, 404)) continue;
        advising(
          `GitHub does not show ${slug.owner}/${slug.name} to Berth. Check the name, and that a GitHub App or githubToken may read its contents and pull requests.`,
        )(error);
      }
    }
  }

  /** `refusal` says why it is not the App that asks. */
  async #caller(slug: Slug, permissions: Permissions): Promise<Caller & { refusal?: unknown }> {
    const other = this.#user ?? anonymous;
    try {
      return (await this.#app?.caller(slug, permissions)) ?? other;
    } catch (refusal) {
      if (toFailure(refusal).code !== "not-in-installation") throw refusal;
      return { ...other, refusal };
    }
  }
}

/** GitHub's own clouds have a host for the API; an Enterprise Server has a path. */
export function apiUrlOf(url: string): string {
  const { hostname, origin } = new URL(url);
  const [, cloud] = /^(?:www\.)?(github\.com|[\w-]+\.ghe\.com)$/.exec(hostname) ?? [];
  return cloud ? `https://api.${cloud}` : `${origin}/api/v3`;
}
