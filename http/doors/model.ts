import { once } from "node:events";
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream";
import { BerthError, toFailure } from "../../actors/error.ts";
import { loopbackUrlOf } from "../../sandbox/index.ts";
import { hideSecrets, redact } from "../../workers/secrets.ts";
import type { Settings } from "../contract/settings.ts";
import { bearerOf, type Door, type Knock } from "./door.ts";
import { type OpenProvider, openProviders, routeCall } from "./model-providers.ts";

const host = "model.berth.internal";

/** Not those that choose an organization or a project: the key's own is the one to bill. */
const requestHeaders =
  /^(accept|content-(type|length|encoding)|transfer-encoding|user-agent|anthropic-(version|beta)|openai-beta|x-app)$/;

/** What SDKs read in order to retry, pace themselves and report. */
const answerHeaders =
  /^(content-(type|encoding)|retry-after(-ms)?|x-should-retry|(x-)?request-id|(x|anthropic)-ratelimit-.*)$/;

const maxErrorBytes = 64 * 1024;

/** Lets a run call the host's model providers, whose keys it never sees. */
export function modelDoor(settings: Settings): Door {
  const providers = openProviders(settings);
  hideSecrets(...providers.map(({ key }) => key));
  return {
    host,
    environment: (bearer) =>
      Object.fromEntries(
        providers.flatMap(({ name, basePath }) => [
          [`${name.toUpperCase()}_BASE_URL`, loopbackUrlOf(host) + basePath],
          [`${name.toUpperCase()}_API_KEY`, bearer],
        ]),
      ),
    serve: (knock) => pass(knock, providers).catch((error) => fail(knock.response, error)),
  };
}

async function pass(knock: Knock, providers: readonly OpenProvider[]): Promise<void> {
  const { request, response } = knock;
  const { method = "" } = request;
  await knock.admit(request.headers["x-api-key"]?.toString() ?? bearerOf(request));
  const route = routeCall(providers, method, knock.url);
  if (!route) {
    const names = providers.map(({ name }) => name).join(" and ") || "no provider";
    const message = `The model door passes only inference calls, and has a key for ${names}.`;
    throw new BerthError("door-closed", `${method} ${knock.url.pathname} is refused. ${message}`);
  }
  const { provider, url } = route;
  const outgoing = await knock.callOut(url, {
    method,
    headers: {
      ...only(requestHeaders, request.headers),
      ...provider.login(provider.key),
      // When a kept connection breaks, Deno sends the request again, without its body.
      connection: "close",
    },
  });
  const [answer] = (await once(outgoing, "response")) as [IncomingMessage];
  const { statusCode = 0 } = answer;
  const headers = only(answerHeaders, answer.headers);
  if (statusCode >= 200 && statusCode < 300) {
    response.writeHead(statusCode, headers).flushHeaders();
    return void pipeline(answer, response, () => {});
  }
  const body = await startOf(answer);
  // A provider quotes part of a key that it refuses.
  if (statusCode === 401 || statusCode < 400) {
    const setting = provider.name + (statusCode === 401 ? "Key" : "Url");
    const message = `The provider answered ${statusCode}. An admin must check the setting ${setting}.`;
    throw new BerthError("provider-refused", message);
  }
  response.writeHead(statusCode, headers).end(redact(body), "latin1");
}

async function startOf(answer: IncomingMessage): Promise<string> {
  let text = "";
  for await (const chunk of answer.setEncoding("latin1")) {
    text += chunk;
    if (text.length > maxErrorBytes) throw new Error("its error has no end");
  }
  return text;
}

/** In the shape that both providers' SDKs show. They retry a 502, and not a 403. */
function fail(response: ServerResponse, thrown: unknown): void {
  if (response.headersSent) return void response.destroy();
  const { code, message } = toFailure(thrown);
  const isRefusal = thrown instanceof BerthError;
  const error = isRefusal
    ? { type: code, message }
    : { type: "provider-failed", message: `The provider did not answer (${redact(message)}).` };
  response.writeHead(isRefusal ? 403 : 502, { "content-type": "application/json" });
  response.end(JSON.stringify({ type: "error", error }));
}

function only(names: RegExp, headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => names.test(name)));
}
