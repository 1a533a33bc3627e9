import dns from "node:dns/promises";
import { createServer, type IncomingMessage } from "node:http";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import type { Sandbox } from "#berth/sandbox/index";
import { listen, output, run, useSandboxes } from "./harness.ts";
import { registryToken, startRegistry } from "./registry.ts";

describe("with a private registry", () => {
  let registry: Awaited<ReturnType<typeof startRegistry>>;
  let sandbox: Sandbox;
  const host = useSandboxes(async () => {
    registry = await startRegistry(join(host.top, "registry"));
    return registry.env;
  });
  beforeAll(async () => {
    sandbox = await host.sandboxes.wake({ layer: host.newPath() });
  });

  it("installs with the host's credential, which never enters the sandbox", async () => {
    await output(sandbox, "echo {} > package.json; npm install --no-audit plain @acme/scoped");
    expect(await output(sandbox, "node node_modules/plain; node node_modules/@acme/scoped")).toBe(
      "plain\n@acme/scoped",
    );
    expect(await output(sandbox, "grep -o 'http[^\"]*' package-lock.json")).toBe(
      `${registry.origin}/scoped/@acme/scoped/-/scoped-1.0.0.tgz\n${registry.origin}/main/plain/-/plain-1.0.0.tgz`,
    );
    const { stdout } = await run(sandbox, `env; grep -rs ${registryToken} ~ /etc /workspace /tmp`);
    expect(stdout).not.toContain(registryToken);
  });

  it("lends the credential to reads of packages only", async () => {
    const status = (options: string, path: string) =>
      output(
        sandbox,
        `curl -sS -o /dev/null -w '%{http_code}' ${options} ${registry.origin}${path}`,
      );
    expect(await status("", "/main/plain")).toBe("200");
    expect(await status("-X PUT -d {}", "/main/plain")).toBe("401");
    expect(await status("-X DELETE", "/main/plain")).toBe("401");
    expect(await status("", "/main/-/npm/v1/tokens")).toBe("401");
    expect(await status("", "/api/projects")).toBe("401");
  });

  it("serves the tarballs that a lockfile pins to another registry, and nothing else of it", async () => {
    const elsewhere = "https://registry.elsewhere.test";
    const pinned = {
      version: "1.0.0",
      resolved: `${elsewhere}/old/-/old-1.0.0.tgz`,
      integrity: registry.integrityOf("old"),
    };
    const manifest = { dependencies: { old: "1.0.0" } };
    const lockfile = { lockfileVersion: 3, packages: { "": manifest, "node_modules/old": pinned } };
    await sandbox.write("pinned/package.json", Buffer.from(JSON.stringify(manifest)));
    await sandbox.write("pinned/package-lock.json", Buffer.from(JSON.stringify(lockfile)));
    expect(await output(sandbox, "cd pinned; npm ci --no-audit >&2; node node_modules/old")).toBe(
      "old",
    );
    expect(await output(sandbox, `curl -sS ${elsewhere}/old`)).toContain("egress-denied");
  });

  it("names a refused host, and the way to allow it", async () => {
    const advice = /reach denied\.test.*berth repo allow <repo> denied\.test/;
    expect(await output(sandbox, "curl -sS http://denied.test/")).toMatch(advice);
    expect((await run(sandbox, "curl -v https://denied.test/")).stderr).toMatch(advice);
  });

  it("allows a host for one sandbox, until it is taken away", async () => {
    const port = await listen(createServer((request, response) => request.pipe(response)));
    const spec = { layer: host.newPath(), allowHosts: [`127.0.0.1:${port}`] };
    const allowed = await host.sandboxes.wake(spec);
    const echo = (options: string) => `curl -sS -d echo ${options} http://127.0.0.1:${port}/`;
    for (const options of ["", "--noproxy ''", "--noproxy '' --proxytunnel"]) {
      expect(await output(allowed, echo(options))).toBe("echo");
    }
    expect(await output(sandbox, echo("--noproxy ''"))).toContain("egress-denied");
    await host.sandboxes.wake({ ...spec, allowHosts: [] });
    expect(await output(allowed, echo("--noproxy ''"))).toContain("egress-denied");
    expect((await run(allowed, echo(""))).stderr).toContain("connect");
  });

  it("refuses an allowed name that resolves to an internal address, until that is named", async () => {
    const port = await listen(createServer((_, response) => response.end("reached")));
    const lookup = vi.spyOn(dns, "lookup").mockResolvedValue([{ address: "127.0.0.1", family: 4 }]);
    syncBuiltinESMExports();
    onTestFinished(() => {
      lookup.mockRestore();
      syncBuiltinESMExports();
    });
    const spec = { layer: host.newPath(), allowHosts: [`inside.test:${port}`] };
    const allowed = await host.sandboxes.wake(spec);
    const visit = `curl -sS http://inside.test:${port}/`;
    const refusal = `internal address 127.0.0.1, which is not allowed. An admin allows it with: berth repo allow <repo> 127.0.0.1:${port}`;
    expect(await output(allowed, visit)).toContain(refusal);
    expect((await run(allowed, `${visit} --proxytunnel`)).stderr).toContain(refusal);
    await host.sandboxes.wake({ ...spec, allowHosts: [...spec.allowHosts, `127.0.0.1:${port}`] });
    expect(await output(allowed, `${visit}; ${visit} --proxytunnel`)).toBe("reachedreached");
  });
});

describe("behind the host's own proxy", () => {
  const host = useSandboxes(async () => {
    const describeRequest = ({ method, url, headers }: IncomingMessage) =>
      `${method} ${url} ${atob(headers["proxy-authorization"]?.slice("Basic ".length) ?? "")}`;
    const proxy = createServer((request, response) => response.end(describeRequest(request)));
    proxy.on("connect", (request, socket) => {
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      socket.once("data", () => socket.end(`HTTP/1.0 200 OK\r\n\r\n${describeRequest(request)}`));
    });
    const HTTPS_PROXY = `http://user:p%40ss@127.0.0.1:${await listen(proxy)}`;
    return { PATH: process.env.PATH, HOME: host.top, HTTPS_PROXY };
  });

  it("goes through it, with a login that the sandbox never sees", async () => {
    const sandbox = await host.sandboxes.wake({
      layer: host.newPath(),
      allowHosts: ["*.allowed.test"],
    });
    expect(await output(sandbox, "curl -sS http://a.allowed.test/b")).toBe(
      "GET http://a.allowed.test/b user:p@ss",
    );
    expect(await output(sandbox, "curl -sS --proxytunnel http://a.allowed.test/")).toBe(
      "CONNECT a.allowed.test:80 user:p@ss",
    );
    expect(await output(sandbox, "curl -sS http://denied.test/")).toContain("egress-denied");
    expect(await output(sandbox, "env; cat ~/.npmrc")).not.toContain("user:");
  });
});
