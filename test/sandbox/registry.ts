import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { listen } from "./harness.ts";

export const registryToken = "the-hosts-registry-token";

/** A private HTTPS registry, with a certificate of its own, that has every package at 1.0.0. */
export async function startRegistry(folder: string) {
  const sh = (script: string) => execFileSync("sh", ["-c", script], { cwd: folder, stdio: "pipe" });
  mkdirSync(join(folder, "package"), { recursive: true });
  sh(`openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem \
    -out cert.pem -subj /CN=registry -addext subjectAltName=DNS:localhost`);
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(folder, name)));

  function pack(name: string) {
    writeFileSync(join(folder, "package/package.json"), JSON.stringify({ name, version: "1.0.0" }));
    writeFileSync(join(folder, "package/index.js"), `console.log("${name}")`);
    return sh("tar c --sort=name --mtime=@0 package | gzip -n");
  }
  const integrityOf = (name: string) =>
    `sha512-${createHash("sha512").update(pack(name)).digest("base64")}`;

  const server = createServer({ key, cert }, (request, response) => {
    if (request.headers.authorization !== `Bearer ${registryToken}`)
      return response.writeHead(401).end("who?");
    const [, base, name = "", tarball] =
      /^\/(\w+)\/(.*?)(\/-\/.*)?$/.exec(decodeURIComponent(request.url ?? "")) ?? [];
    if (base !== (name.startsWith("@") ? "scoped" : "main")) return response.writeHead(404).end();
    if (tarball) return response.end(pack(name));
    const dist = {
      tarball: `${origin}/${base}/${name}/-/${name.split("/").at(-1)}-1.0.0.tgz`,
      integrity: integrityOf(name),
    };
    const versions = { "1.0.0": { name, version: "1.0.0", dist } };
    response.setHeader("content-type", "application/json");
    return response.end(JSON.stringify({ name, "dist-tags": { latest: "1.0.0" }, versions }));
  });
  const place = `//localhost:${await listen(server)}`;
  const origin = `https:${place}`;

  const userconfig = join(folder, "npmrc");
  const settings = [
    `registry=${origin}/main`,
    `@acme:registry=${origin}/scoped/`,
    `${place}/:_authToken=\${REGISTRY_TOKEN}`,
    `cafile=${join(folder, "cert.pem")}`,
  ];
  writeFileSync(userconfig, `\uFEFF${settings.join("\r\n")}`);
  const env = {
    PATH: process.env.PATH,
    HOME: folder,
    npm_config_userconfig: userconfig,
    REGISTRY_TOKEN: registryToken,
  };
  return { origin, env, integrityOf };
}
