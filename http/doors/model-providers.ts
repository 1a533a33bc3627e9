import type { Settings } from "../contract/settings.ts";

/** One style of model API. */
export interface Provider {
  /** The first part of its path at the door, and the start of its settings' names. */
  name: "anthropic" | "openai";
  /** What its SDKs add to the door's address to get their base URL. */
  basePath: string;
  /** `METHOD /path` below the base. None of these lists or deletes what the account stores. */
  calls: RegExp;
  login(key: string): Record<string, string>;
}

export interface OpenProvider extends Provider {
  url: string;
  key: string;
}

const model = String.raw`models(/\w[\w.:-]*)?`;

const providers: Provider[] = [
  {
    name: "anthropic",
    basePath: "/anthropic",
    calls: new RegExp(`^(POST /v1/messages(/count_tokens)?|GET /v1/${model})$`),
    login: (key) => ({ "x-api-key": key }),
  },
  {
    name: "openai",
    basePath: "/openai/v1",
    calls: new RegExp(
      `^(POST /((chat/)?completions|responses(/compact|/input_tokens)?|embeddings)|GET /${model})$`,
    ),
    login: (key) => ({ authorization: `Bearer ${key}` }),
  },
];

export function openProviders(settings: Settings): OpenProvider[] {
  return providers.flatMap((provider) => {
    const key = settings[`${provider.name}Key`];
    const url = settings[`${provider.name}Url`].replace(/\/+$/, "");
    return key ? [{ ...provider, url, key }] : [];
  });
}

/** Where a call at the door goes, if it is inference at an open provider. */
export function routeCall(
  open: readonly OpenProvider[],
  method: string,
  { pathname, search }: URL,
): { provider: OpenProvider; url: URL } | undefined {
  const provider = open.find(({ basePath }) => pathname.startsWith(`${basePath}/`));
  const path = pathname.slice(provider?.basePath.length);
  if (!provider?.calls.test(`${method} ${path}`)) return undefined;
  // A gateway may take another method, address or key from the query.
  const query = [...new URLSearchParams(search)].filter(([name]) =>
    /^(beta|limit|after_id|before_id)$/.test(name),
  );
  const url = new URL(provider.url + path);
  url.search = new URLSearchParams(query).toString();
  return { provider, url };
}
