import { z } from "zod";
import { BerthError } from "../../../actors/error.ts";
import { hideMintedSecret } from "../../secrets.ts";
import type { Access } from "../forge.ts";
import type { Slug } from "../remote.ts";
import { advising, type Caller, isRefusal, type RestApi } from "../rest-api.ts";

/** What one token may do. Each use of a repository has a token of its own. */
export type Permissions = Partial<Record<"contents" | "pull_requests", Access>>;

export interface AppIdentity {
  /** The App's number, or its client id. */
  id: string;
  /** PKCS #8, as PEM. */
  privateKey: string;
}

/** A token lives an hour. Renewed at half of that, it leaves a clone the other half. */
const renewAfterMs = 30 * 60_000;

const installation = z.object({
  id: z.int(),
  html_url: z.string(),
  suspended_at: z.string().nullish(),
  permissions: z.record(z.string(), z.string()),
});

/** Mints tokens that are good for one repository each, and keeps them in memory only. */
export class GitHubApp {
  readonly #api: RestApi;
  readonly #identity: AppIdentity;
  readonly #tokens = new Map<string, { caller: Promise<Caller>; renewAt: number }>();

  constructor(api: RestApi, identity: AppIdentity) {
    this.#api = api;
    this.#identity = identity;
  }

  /** Fails with `not-in-installation` unless the App may do that in the repository. */
  caller(slug: Slug, permissions: Permissions): Promise<Caller> {
    for (const [key, { renewAt }] of this.#tokens) {
      if (renewAt <= Date.now()) this.#tokens.delete(key);
    }
    const key = keyOf(slug) + JSON.stringify(permissions);
    const known = this.#tokens.get(key);
    if (known) return known.caller;
    const caller = this.#mint(slug, permissions);
    this.#tokens.set(key, { caller, renewAt: Date.now() + renewAfterMs });
    caller.catch(() => this.#tokens.delete(key));
    return caller;
  }

  /** Drops a repository's tokens, which GitHub may have revoked. */
  forget(slug: Slug): void {
    for (const key of this.#tokens.keys()) {
      if (key.startsWith(keyOf(slug))) this.#tokens.delete(key);
    }
  }

  async #mint(slug: Slug, permissions: Permissions): Promise<Caller> {
    const app = await this.#signIn();
    const { id } = await this.#installation(app, slug, permissions);
    const { token } = await this.#api
      .call(app, {
        route: "POST /app/installations/{id}/access_tokens",
        parameters: { id, repositories: [slug.name], permissions },
        answer: z.object({ token: z.string().regex(/^[!-~]+$/) }),
      })
      .catch(async (error) => {
        throw isRefusal(error, 404, 422) ? await this.#notInstalled(app, slug) : error;
      });
    hideMintedSecret(token);
    return { name: `the GitHub App's installation ${id}`, token };
  }

  async #installation(app: Caller, slug: Slug, permissions: Permissions): Promise<{ id: number }> {
    const route = "GET /repos/{owner}/{name}/installation";
    const found = await this.#api
      .call(app, { route, parameters: slug, answer: installation })
      .catch(async (error) => {
        if (isRefusal(error, 404)) throw await this.#notInstalled(app, slug);
        return advising(identityAdvice)(error);
      });
    if (found.suspended_at) {
      const message = `The GitHub App is suspended for ${slug.owner}. Unsuspend it at ${found.html_url}`;
      throw new BerthError("not-in-installation", message);
    }
    const [missing, access] =
      Object.entries(permissions).find(
        ([name, wanted]) => ![wanted, "write"].includes(found.permissions[name] ?? ""),
      ) ?? [];
    if (missing) {
      const message = `The GitHub App may not ${access} the ${missing.replace("_", " ")} of ${slug.owner}/${slug.name}. Add that repository permission in the App's settings, then accept it at ${found.html_url}`;
      throw new BerthError("not-in-installation", message);
    }
    return found;
  }

  async #notInstalled(app: Caller, { owner, name }: Slug): Promise<BerthError> {
    const { html_url } = await this.#api
      .call(app, { route: "GET /app", answer: z.object({ html_url: z.string() }) })
      .catch(advising(identityAdvice));
    const message = `The GitHub App is not installed on ${owner}/${name}, or no repository has exactly that name. Install it, and select the repository, at ${html_url}/installations/new`;
    return new BerthError("not-in-installation", message);
  }

  async #signIn(): Promise<Caller> {
    const { default: signJwt } = await import("universal-github-app-jwt");
    const { id, privateKey } = this.#identity;
    const { token } = await signJwt({ id: /^\d+$/.test(id) ? Number(id) : id, privateKey });
    hideMintedSecret(token);
    return { name: "the GitHub App", token };
  }
}

const identityAdvice =
  "GitHub does not know the App. Check githubAppId, that the key is that App's, and this host's clock.";

function keyOf({ owner, name }: Slug): string {
  return `${owner}/${name} `.toLowerCase();
}
