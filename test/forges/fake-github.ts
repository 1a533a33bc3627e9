import { execFileSync } from "node:child_process";
import { generateKeyPairSync, randomBytes, verify } from "node:crypto";
import { once } from "node:events";
import { createAdaptorServer } from "@hono/node-server";
import { Hono } from "hono";
import { makeRepository } from "../support/repository.ts";

const keys = generateKeyPairSync("rsa", { modulusLength: 2048 });

/** As GitHub hands it out. */
export const appKey = keys.privateKey.export({ type: "pkcs1", format: "pem" }).toString();
export const appId = "4711";
export const userToken = "github_pat_of_the_fake_user";

/** GitHub's are 100. Small ones make every list of a test have several. */
const maxPerPage = 2;

export async function listen(app: Hono) {
  const server = createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  return { url, stop: () => server.close().closeAllConnections() };
}

/** RS256 by the App's key, already issued, and good for ten minutes at most. */
function isAppJwt(jwt = "") {
  const [header, claims, signature] = jwt.split(".");
  if (!signature) return false;
  const read = (part) => JSON.parse(Buffer.from(part, "base64url").toString());
  const { iss, iat, exp } = read(claims);
  const now = Date.now() / 1000;
  const signed = Buffer.from(`${header}.${claims}`);
  return (
    read(header).alg === "RS256" &&
    verify("sha256", signed, keys.publicKey, Buffer.from(signature, "base64url")) &&
    String(iss) === appId &&
    iat <= now &&
    exp > now &&
    exp <= now + 600
  );
}

/** A GitHub Enterprise with the organization `acme` and one App, as GitHub's docs describe them. */
export async function startGitHub() {
  const app = new Hono();
  const repositories = new Map();
  const github = {
    installation: {
      id: 7,
      html_url: "https://github.example/organizations/acme/settings/installations/7",
      suspended_at: null,
      permissions: { contents: "write", pull_requests: "write", metadata: "read" },
    },
    /** The installation tokens that are not revoked, with what each may do. */
    grants: new Map(),
    /** Every credential that was minted or shown. */
    secrets: new Set<string>(),
    requests: 0,
    /** Sees each request first, and may answer it. */
    intercept: (_c): Response | undefined => undefined,

    repository(name: string, { isPrivate = true, isInstalled = true } = {}) {
      const id = repositories.size + 1;
      const url = `${server.url}/acme/${name}.git`;
      const repository = { ...makeRepository(), id, name, url, isPrivate, isInstalled, pulls: [] };
      repositories.set(name, repository);
      return repository;
    },
  };

  const credentialOf = (c) => {
    const [scheme, value] = c.req.header("authorization")?.split(" ") ?? [];
    return scheme === "Basic" ? atob(value).split(":")[1] : value;
  };
  const repositoryOf = (c) => repositories.get(c.req.param("name").replace(/\.git$/, ""));
  const refuse = (c, status, message) => c.json({ message }, status);
  const isLive = (token) => token === userToken || github.grants.get(token)?.expiresAt > Date.now();

  function may(c, permission) {
    const [repository, token] = [repositoryOf(c), credentialOf(c)];
    if (!repository?.isPrivate || token === userToken) return Boolean(repository);
    const { repositories: names, permissions } = github.grants.get(token) ?? {};
    const isAllowed = permission === "metadata" || permissions?.[permission];
    return (
      isLive(token) && (names?.includes(repository.name) ?? repository.isInstalled) && isAllowed
    );
  }

  const asApp = (answer) => (c) =>
    isAppJwt(credentialOf(c)) ? answer(c) : refuse(c, 401, "A JSON web token could not be decoded");
  const reading = (permission, answer) => (c) => {
    if (credentialOf(c) && !isLive(credentialOf(c))) return refuse(c, 401, "Bad credentials");
    return may(c, permission) ? answer(c, repositoryOf(c)) : refuse(c, 404, "Not Found");
  };

  app.use(async (c, next) => {
    github.requests++;
    if (credentialOf(c)) github.secrets.add(credentialOf(c));
    if (!c.req.header("user-agent")) return refuse(c, 403, "Send a User-Agent header");
    return github.intercept(c) ?? next();
  });

  app.get(
    "/api/v3/app",
    asApp((c) => c.json({ html_url: `${server.url}/github-apps/berth` })),
  );
  app.get(
    "/api/v3/repos/acme/:name/installation",
    asApp((c) =>
      repositoryOf(c)?.isInstalled ? c.json(github.installation) : refuse(c, 404, "Not Found"),
    ),
  );
  app.post(
    "/api/v3/app/installations/7/access_tokens",
    asApp(async (c) => {
      const { permissions: held, suspended_at } = github.installation;
      const { repositories: names, permissions = held } = await c.req.json();
      if (suspended_at) return refuse(c, 403, "This installation has been suspended");
      const isGranted =
        Object.keys(permissions).every((name) => name in held) &&
        (names ?? []).every((name) => repositories.get(name)?.isInstalled);
      if (!isGranted) return refuse(c, 422, "That is not granted to this installation");
      const token = `ghs_${randomBytes(18).toString("hex")}`;
      const expiresAt = Date.now() + 60 * 60_000;
      github.grants.set(token, { repositories: names, permissions, expiresAt });
      github.secrets.add(token);
      return c.json({ token, expires_at: new Date(expiresAt).toISOString(), permissions }, 201);
    }),
  );
  app.get(
    "/api/v3/repos/acme/:name",
    reading("metadata", (c, { id }) => c.json({ id })),
  );
  app.get(
    "/api/v3/repos/acme/:name/pulls",
    reading("pull_requests", (c, { id, pulls }) => {
      const { head, state = "open", page = 1, per_page = 30 } = c.req.query();
      const size = Math.min(per_page, maxPerPage);
      const found = pulls
        .filter((pull) => state === "all" || pull.state === state)
        .filter((pull) => !head || pull.head.label === head)
        .toReversed();
      const query = new URLSearchParams({ ...c.req.query(), page: Number(page) + 1 });
      const next = `<${server.url}/api/v3/repositories/${id}/pulls?${query}>; rel="next"`;
      if (page * size < found.length) c.header("link", next);
      return c.json(found.slice((page - 1) * size, page * size));
    }),
  );

  app.on(["GET", "POST"], "/acme/:name/:service{info/refs|git-upload-pack}", async (c) => {
    if (!may(c, "contents")) {
      if (isLive(credentialOf(c))) return c.text("Repository not found.", 404);
      return c.text("", 401, { "www-authenticate": 'Basic realm="GitHub"' });
    }
    const isGreeting = c.req.method === "GET";
    const flags = ["--stateless-rpc", ...(isGreeting ? ["--advertise-refs"] : [])];
    const input = Buffer.from(await c.req.arrayBuffer());
    const output = execFileSync("git", ["upload-pack", ...flags, repositoryOf(c).path], { input });
    const greeting = Buffer.from(isGreeting ? "001e# service=git-upload-pack\n0000" : "");
    const type = `application/x-git-upload-pack-${isGreeting ? "advertisement" : "result"}`;
    return c.body(Buffer.concat([greeting, output]), 200, { "content-type": type });
  });

  const server = await listen(app);
  return Object.assign(github, server);
}
