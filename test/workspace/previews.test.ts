import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { bin, tokens, until } from "../support/berth.ts";
import { openBrowser } from "../support/browser.ts";
import { makeRepository, manifest } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0" } });
const greeting = (text) => `document.querySelector("h1").textContent = "${text}";
import.meta.hot.accept();`;
const repo = makeRepository({
  ".gitignore": "node_modules\n",
  "package.json": manifest({ type: "module", devDependencies: { vite: "8.4.6" } }),
  "index.html": '<!doctype html><h1></h1><script type="module" src="/main.js"></script>',
  "main.js": greeting("Hello"),
  "server.js": readFileSync(new URL("preview-server.js", import.meta.url)),
});
const resource = await berth.onboard(repo.path);
const thread = await berth.attached(resource);
await thread.sh(`node server.js >/tmp/server.log 2>&1 &
  node node_modules/vite/bin/vite.js --host ::1 --port 5173 >/tmp/vite.log 2>&1 &`);

const app = await berth.client.preview({ ...thread.call, port: 3000 });
const bearer = (token) => ({ authorization: `Bearer ${token}` });
const cookie = `berth_preview=${app.token}`;
const webSocket = { connection: "Upgrade", upgrade: "websocket" };

/** Node does not resolve names under localhost, as browsers and curl do. */
function send(url, headers = {}, body = undefined) {
  const { host, port, pathname, search } = new URL(url);
  const method = body === undefined ? "GET" : "POST";
  const options = { host: "127.0.0.1", port, method, path: pathname + search, agent: false };
  return request({ ...options, headers: { host, ...headers } }).end(body);
}

async function get(url, headers = bearer(app.token), body = undefined) {
  const [answer] = await once(send(url, headers, body), "response");
  const bytes = await buffer(answer);
  return { status: answer.statusCode, headers: answer.headers, bytes, text: bytes.toString() };
}

const received = async (headers) => JSON.parse((await get(app.url, headers)).text).headers;

await until(async () => (await get(app.url)).status === 200);

test("a preview lets in only its own pass and an operator", async () => {
  const other = await berth.client.preview({ ...thread.call, port: 3001 });
  const linkPass = new URL(app.link).searchParams.get("pass");
  for (const token of ["", tokens.read, other.token, linkPass, `${app.token}x`]) {
    expect((await get(app.url, bearer(token))).status).toBe(401);
    expect((await get(app.url, { cookie: `berth_preview=${token}`, ...webSocket })).status).toBe(
      401,
    );
  }
  for (const token of [app.token, tokens.operator, tokens.admin]) {
    expect((await get(app.url, bearer(token))).status).toBe(200);
  }
  expect((await get(other.link.replace(other.url, app.url), {})).status).toBe(401);
  expect((await berth.call("/threads", undefined, app.token)).status).toBe(401);
});

test("a preview has a host name of its own, which never serves the API", async () => {
  expect(app.url).toMatch(/^http:\/\/3000-[0-9a-f]{20}\.localhost:\d+$/);
  expect(JSON.parse((await get(`${app.url}/threads`, bearer(tokens.admin))).text).url).toBe(
    "/threads",
  );
  const disguised = { ...bearer(tokens.admin), "x-berth-preview-host": "localhost" };
  expect(JSON.parse((await get(`${app.url}/threads`, disguised)).text).url).toBe("/threads");
  const elsewhere = app.url.replace("localhost", "example.test");
  expect((await get(`${elsewhere}/healthz`)).status).toBe(404);
  const offersHttp2 = { ...bearer(tokens.admin), connection: "Upgrade", upgrade: "h2c" };
  const body = JSON.stringify({ ...thread.call, port: 3000 });
  expect(JSON.parse((await get(`${berth.url}/preview`, offersHttp2, body)).text).url).toBe(app.url);
});

test("a link sets a host-only cookie, which no other origin's page can use", async () => {
  const { link } = await berth.client.preview({ ...thread.call, port: 3000, path: "//a.test/b?c" });
  const { status, headers } = await get(link, {});
  expect([status, headers.location]).toEqual([303, `${app.url}//a.test/b?c`]);
  const [, cookie] = /^(\S+); Path=\/; Max-Age=43200; HttpOnly; SameSite=Lax$/.exec(
    headers["set-cookie"][0],
  );
  expect((await get(app.url, { cookie, origin: app.url }, "")).status).toBe(200);
  const origin = "http://sibling.localhost";
  expect((await get(app.url, { cookie, origin }, "")).status).toBe(403);
  expect((await get(app.url, { cookie, origin, ...webSocket })).status).toBe(403);
});

test("Berth's cookies and bearers never reach the workspace, and the app's own do", async () => {
  for (const token of [app.token, ...Object.values(tokens)]) {
    const headers = { ...bearer(token), cookie: `a=1; ${cookie}; __Host-berth_session=s; b=2` };
    expect(await received({ ...headers, referer: app.link })).toEqual({
      host: "localhost:3000",
      cookie: "a=1; b=2",
      connection: "close",
    });
  }
  expect(await received({ cookie, ...bearer("mine") })).toMatchObject(bearer("mine"));
  expect((await get(`${app.url}/login`)).headers).toMatchObject({
    location: `${app.url}/home?a`,
    "set-cookie": ["session=1; Path=/"],
  });
});

test("bodies and WebSockets stream both ways, and hold no workspace", async () => {
  const body = randomBytes(3_000_000);
  expect((await get(`${app.url}/echo`, { cookie }, body)).bytes.equals(body)).toBe(true);
  expect((await get(`${app.url}/file`)).headers["content-disposition"]).toBe("inline; filename=é");
  const [endless] = await once(send(`${app.url}/endless`, { cookie }), "response");
  expect(String(await once(endless, "data"))).toBe("first");
  endless.destroy();

  const headers = { cookie, origin: app.url, ...webSocket };
  const [, socket, head] = await once(send(app.url, headers), "upgrade");
  let heard = String(head);
  socket.on("data", (chunk) => (heard += chunk)).write(" ping");
  await expect.poll(() => heard).toBe("http://localhost:3000 undefined ping");
  expect((await berth.client.status({ resource })).inFlight).toBe(0);
  socket.destroy();
});

test("a port that is closed, leads out, or speaks no HTTP gives a reason", async () => {
  for (const [port, reason] of [
    [3001, "port-closed: Nothing listens on port 3001"],
    [15_128, "port-closed: Port 15128 leads out"],
  ]) {
    const { url, token } = await berth.client.preview({ ...thread.call, port });
    expect(await get(url, bearer(token))).toMatchObject({
      status: 502,
      text: expect.stringContaining(reason),
    });
  }
  for (const path of ["/garbage", "/status", "/switch"]) {
    expect((await get(app.url + path)).text).toContain("preview-failed");
  }
  await expect(get(`${app.url}/cut`)).rejects.toThrow("aborted");
});

test("Chromium shows Vite's page through `berth port --listen`, and hot reload works", async () => {
  const env = { ...berth.env, BERTH_URL: berth.url, BERTH_TOKEN: tokens.operator };
  const args = [bin, "port", resource, "5173", "--thread", thread.threadKey, "--listen", "0"];
  const forwarder = spawn("node", args, { env, stdio: ["ignore", "pipe", "ignore"] });
  onTestFinished(() => void forwarder.kill());
  const link = String(await once(forwarder.stdout, "data")).trim();
  expect(new URL(link).port).not.toBe(new URL(berth.url).port);
  await until(async () => (await get(new URL(link).origin, bearer(tokens.admin))).status === 200);

  const { page, close } = await openBrowser();
  onTestFinished(close);
  const connected = page.waitForEvent("console", (line) => line.text() === "[vite] connected.");
  await page.goto(link);
  await connected;
  await page.getByText("Hello").waitFor();
  expect(page.url()).toBe(`${new URL(link).origin}/`);
  expect(await page.evaluate("window.isSamePage = true; document.cookie")).toBe("");
  await thread.write("main.js", greeting("Changed"));
  await page.getByText("Changed").waitFor();
  expect(await page.evaluate("window.isSamePage")).toBe(true);
});

test("a preview outlasts a restart, and ends with its workspace", async () => {
  const [, socket] = await once(send(app.url, { cookie, ...webSocket }), "upgrade");
  await Promise.all([berth.kill("SIGTERM"), once(socket.resume(), "close")]);
  await berth.start();
  expect((await get(app.url)).status).toBe(200);
  await thread.detach({ force: true });
  await thread.attach();
  expect((await get(app.url)).status).toBe(410);
  const { stdout } = await berth.cli("port", resource, "3000", "-t", thread.threadKey, "--json");
  const next = JSON.parse(stdout);
  expect(next.url).not.toBe(app.url);
  expect((await get(next.url)).status).toBe(401);
});
