import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { issue } from "#berth/sandbox/egress/authority";
import { listen } from "../sandbox/harness.ts";
import { gzip, tar } from "./image.ts";
import { pytestFiles, toolPath } from "./tools.ts";

export const secret = "the-hosts-registry-secret";

type Files = Record<string, string>;

function zip(files: Files) {
  const script = `
import io, json, sys, zipfile
out = io.BytesIO()
with zipfile.ZipFile(out, "w") as archive:
    for name, text in json.load(sys.stdin).items(): archive.writestr(name, text)
sys.stdout.buffer.write(out.getvalue())`;
  const options = {
    input: JSON.stringify(files),
    env: { ...process.env, PATH: toolPath },
    maxBuffer: 2 ** 26,
  };
  return execFileSync("python3", ["-IS", "-c", script], options);
}

function wheel(name: string, files: Files, entryPoints = "") {
  const info = `${name}-1.0.dist-info`;
  const all = {
    ...files,
    [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: 1.0\n`,
    [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    [`${info}/entry_points.txt`]: entryPoints,
  };
  const record = [...Object.keys(all), `${info}/RECORD`].map((path) => `${path},,\n`).join("");
  return zip({ ...all, [`${info}/RECORD`]: record });
}

/** The real pytest, in one wheel with all that it needs. */
function pytestWheel() {
  const sources = (readdirSync(pytestFiles, { recursive: true }) as string[])
    .filter((path) => path.endsWith(".py") && statSync(join(pytestFiles, path)).isFile())
    .map((path) => [path, readFileSync(join(pytestFiles, path), "utf8")]);
  return wheel(
    "pytest",
    Object.fromEntries(sources),
    "[console_scripts]\npytest = pytest:console_main\n",
  );
}

const goModule = "example.test/answer";
const goFiles = {
  "answer.go": "package answer\nconst Value = 42\n",
  "go.mod": `module ${goModule}\n`,
};
const goZipped = Object.fromEntries(
  Object.entries(goFiles).map(([name, text]) => [`${goModule}@v1.0.0/${name}`, text]),
);

function goHash(files: Files) {
  const lines = Object.entries(files).map(([name, text]) => `${hash("sha256", text)}  ${name}\n`);
  return `h1:${hash("sha256", lines.join(""), "base64")}`;
}

export const goSum = `${goModule} v1.0.0 ${goHash(goZipped)}
${goModule} v1.0.0/go.mod ${goHash({ "go.mod": goFiles["go.mod"] })}\n`;

/**
 * A private index, crate registry and module proxy over HTTPS, each with a package `answer`, and a
 * home folder that is set up for them.
 */
export async function startRegistries(home: string) {
  const authority = await issue();
  const pages = new Map<string, string | Buffer>();
  const server = createServer(
    await issue({ host: "localhost", authority }),
    (request, response) => {
      const { url = "", headers } = request;
      const expected = url.startsWith("/cargo/") ? secret : `Basic ${btoa(`user:${secret}`)}`;
      if (headers.authorization !== expected) return response.writeHead(401).end();
      const page = pages.get(url);
      const length = Buffer.byteLength(page ?? "");
      const facts = { "content-type": "text/html", "content-length": length };
      return response.writeHead(page === undefined ? 404 : 200, facts).end(page);
    },
  );
  const place = `localhost:${await listen(server)}`;
  const origin = `https://${place}`;

  const wheels = {
    answer: wheel("answer", { "answer.py": "value = 42\n" }),
    pytest: pytestWheel(),
  };
  for (const [name, content] of Object.entries(wheels)) {
    const file = `${name}-1.0-py3-none-any.whl`;
    const href = `/python/files/${file}#sha256=${hash("sha256", content)}`;
    pages.set(`/python/simple/${name}/`, `<!DOCTYPE html><a href="${href}">${file}</a>`);
    pages.set(`/python/files/${file}`, content);
  }

  const crate = gzip(
    await tar({
      "answer-1.0.0/Cargo.toml": '[package]\nname = "answer"\nversion = "1.0.0"\n',
      "answer-1.0.0/src/lib.rs": "pub const VALUE: u8 = 42;",
    }),
  );
  const release = {
    name: "answer",
    vers: "1.0.0",
    deps: [],
    features: {},
    cksum: hash("sha256", crate),
  };
  pages.set(
    "/cargo/index/config.json",
    JSON.stringify({ dl: `${origin}/cargo/crates`, "auth-required": true }),
  );
  pages.set("/cargo/index/an/sw/answer", JSON.stringify(release));
  pages.set("/cargo/crates/answer/1.0.0/download", crate);

  pages.set(`/go/${goModule}/@v/v1.0.0.info`, '{"Version":"v1.0.0"}');
  pages.set(`/go/${goModule}/@v/v1.0.0.mod`, goFiles["go.mod"]);
  pages.set(`/go/${goModule}/@v/v1.0.0.zip`, zip(goZipped));

  const settings = {
    "authority.pem": authority.cert,
    ".netrc": `machine localhost login user password ${secret}\n`,
    ".config/pip/pip.conf": `[global]\nindex-url = ${origin}/python/simple\ncert = ${home}/authority.pem\n`,
    ".cargo/config.toml": `
      registries.mirror.index = "sparse+${origin}/cargo/index/"
      source.crates-io.replace-with = "mirror"`,
    ".cargo/credentials.toml": `registries.mirror.token = "${secret}"`,
  };
  for (const [name, text] of Object.entries(settings)) {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    writeFileSync(join(home, name), text);
  }
  const env = {
    PATH: toolPath,
    RUSTUP_HOME: process.env.RUSTUP_HOME ?? join(homedir(), ".rustup"),
    CARGO_HOME: join(home, ".cargo"),
    NETRC: join(home, ".netrc"),
    PIP_CONFIG_FILE: join(home, ".config/pip/pip.conf"),
    PIP_INDEX_URL: "",
    PIP_CERT: "",
    GOPROXY: `https://user:${secret}@${place}/go`,
    GOSUMDB: "off",
  };
  return { origin, env, close: () => server.close().closeAllConnections() };
}
