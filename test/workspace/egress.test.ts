import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { listen } from "../sandbox/harness.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const keys = { anthropic: "sk-ant-kept-on-the-host", openai: "sk-kept-on-the-host" };

/** A fake provider. A request's body says how to answer. */
const calls = [];
const provider = createServer(async (request, response) => {
  const { method, url, headers } = request;
  const body = await text(request);
  calls.push({ method, url, headers, body, response });
  if (body === "stream") return response.write("data: first\n\n");
  if (body === "hang up") return request.socket.destroy();
  const status = Number(body) || 200;
  response.writeHead(status, { "retry-after": "7", "set-cookie": "a=1", location: "/moved" });
  response.end(status === 200 ? "answer" : `No, ${headers["x-api-key"]}`);
});
const providerUrl = `http://127.0.0.1:${await listen(provider)}`;

const berth = await useBerth({
  env: {
    BERTH_SPARES: "0",
    BERTH_ANTHROPIC_KEY: keys.anthropic,
    BERTH_ANTHROPIC_URL: providerUrl,
    BERTH_OPENAI_KEY: keys.openai,
    BERTH_OPENAI_URL: `${providerUrl}/gateway/v1/`,
  },
});
const build = `curl -s -d {} http://model.berth.internal/anthropic/v1/messages >built; env >>built`;
const repo = makeRepository({ ".gitignore": "built\n" });
const resource = await berth.onboard(repo.path, { commands: { build } });
const thread = berth.thread(resource);
await thread.attach({ refHint: "main", runId: "first" });

const anthropic = (options, path = "/v1/messages") =>
  `curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" ${options} "$ANTHROPIC_BASE_URL${path}"`;

test("the model door adds the provider's key, which never enters the sandbox", async () => {
  const script = `fetch(process.env.OPENAI_BASE_URL + "/chat/completions", {
    method: "POST",
    body: "{}",
    headers: { authorization: "Bearer " + process.env.OPENAI_API_KEY, "openai-project": "other" },
  }).then((answer) => answer.text()).then(console.log)`;
  expect(await thread.sh(`node -e '${script}'`)).toBe("answer");
  const options = "-i -d {} -H 'anthropic-version: 2023-06-01'";
  const answer = await thread.sh(anthropic(options, "/v1/messages?beta=true&_method=DELETE"));
  expect(answer).toMatch(/retry-after: 7.*answer$/s);
  expect(answer).not.toContain("cookie");
  expect(calls).toMatchObject([
    { url: "/gateway/v1/chat/completions", headers: { authorization: `Bearer ${keys.openai}` } },
    {
      url: "/v1/messages?beta=true",
      body: "{}",
      headers: { "x-api-key": keys.anthropic, "anthropic-version": "2023-06-01" },
    },
  ]);
  expect(JSON.stringify(calls.map(({ headers }) => headers))).not.toMatch(/berth\.|openai-project/);

  const bodies = ["429", "401", "307", "'hang up'"];
  const failures = await thread.sh(
    bodies.map((body) => anthropic(`-w ' %{http_code}\n' -d ${body}`)).join("\n"),
  );
  expect(failures.split("\n")).toEqual([
    "No, [redacted] 429",
    expect.stringMatching(/anthropicKey.* 403$/),
    expect.stringMatching(/anthropicUrl.* 403$/),
    expect.stringMatching(/provider-failed.* 502$/),
  ]);
  expect((await thread.sh("env")) + berth.log()).not.toContain("kept-on-the-host");
});

test("the model door streams, and hangs up when its caller does", async () => {
  const command = anthropic("-N -d stream");
  for await (const event of berth.client.execStream({ ...thread.call, command, execId: "s" })) {
    if (event.type !== "stdout") continue;
    expect(atob(event.data)).toBe("data: first\n\n");
    break;
  }
  const hungUp = once(calls.at(-1).response, "close");
  await berth.client.kill({ ...thread.call, execId: "s" });
  await hungUp;
});

test("the model door passes only inference, and only for a live run", async () => {
  calls.length = 0;
  const key = await thread.sh("echo $ANTHROPIC_API_KEY");
  await thread.attach({ runId: "second", reuse: true });
  const refused = [
    anthropic("", "/v1/files"),
    anthropic("-d {}", "/v1/messages/batches"),
    anthropic("-X DELETE", "/v1/models/a"),
    anthropic("--path-as-is", "/v1/models/../organizations/api_keys"),
    anthropic("", "/v1/models/a%2F..%2F..%2Ffiles"),
    `(ANTHROPIC_API_KEY=${key}; ${anthropic("-d {}")})`,
    `(ANTHROPIC_API_KEY=; ${anthropic("-d {}")})`,
    "cat built",
  ];
  const answers = await thread.sh(refused.join("\n"));
  expect(answers.match(/"door-closed"/g)).toHaveLength(refused.length);
  expect(answers).not.toContain("API_KEY");
  expect(calls).toEqual([]);
  for (const options of ["--noproxy ''", "--noproxy '' --proxytunnel"]) {
    expect(await thread.sh(anthropic(options, "/v1/models"))).toBe("answer");
  }
});

test("a refusal names the command that allows the host, at once and beside the others", async () => {
  const port = await listen(createServer((_, response) => response.end("reached")));
  const host = `127.0.0.1:${port}`;
  await berth.client.allow({ resource, hosts: ["earlier.test"] });
  const { stderr, exitCode } = await thread.exec(`curl -s --noproxy '' -p http://${host}/`);
  expect(exitCode).not.toBe(0);
  const [, advice] = /^berth: egress-denied: .* with: berth (.*)\n$/.exec(stderr);
  expect(advice).toBe(`repo allow ${resource} ${host}`);
  expect((await thread.exec("false")).stderr).toBe("");

  expect((await berth.cli(...advice.split(" "))).stdout).toContain(`earlier.test\n  ${host}`);
  expect(await thread.sh(`curl -sS http://${host}/`)).toBe("reached");
  await berth.client.allow({ resource, hosts: [host], remove: true });
  expect(await thread.sh(`curl -sS --noproxy '' http://${host}/`)).toContain("egress-denied");
  await expect(berth.client.allow({ resource, hosts: [host], remove: true })).rejects.toThrow(
    "not among the entries",
  );
});
