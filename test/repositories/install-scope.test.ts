import { expect, test } from "vitest";
import { isManifest, scopeInstall } from "#berth/machines/install-scope/index";

const json = (fields: object) => JSON.stringify(fields);
const locked = { "package.json": "{}", "package-lock.json": "", "src/a.js": "" };
const monorepo = (member: object) => ({
  ...locked,
  "package.json": json({ workspaces: ["apps/*"] }),
  "apps/a/package.json": json(member),
  "apps/a/index.js": "",
});
const withScripts = (scripts: object) => ({ ...locked, "package.json": json({ scripts }) });

/** A file's text is its content; null stands for a submodule. */
function scopeOf(command: string, contents: Record<string, string | null>) {
  const entries = Object.entries(contents);
  const files = entries.map(([path, text]) => ({
    path,
    mode: text === null ? "160000" : "100644",
    object: path,
  }));
  const texts = new Map(entries.filter(([path]) => isManifest(path)));
  return scopeInstall(command, { files, texts });
}

const pip = "rm -rf .git/berth/venv && pip install";

test.for([
  ["a lockfile", "npm ci", { ...locked, "example/package.json": "{}" }, []],
  [
    "patches",
    "npm ci",
    { ...locked, "patches/a.patch": "", ".npmrc": "" },
    ["patches/a.patch", ".npmrc"],
  ],
  [
    "a file that settings name",
    "npm ci",
    { ...locked, ".npmrc": "cafile=./ca.pem", "ca.pem": "" },
    [".npmrc", "ca.pem"],
  ],
  ["members", "npm ci", monorepo({}), ["apps/a/package.json"]],
  [
    "local dependencies, and theirs",
    "npm ci",
    {
      ...locked,
      "package.json": json({ dependencies: { a: "file:lib/a" } }),
      "lib/a/package.json": json({ dependencies: { b: "../b.tgz" } }),
      "lib/a/index.js": "",
      "lib/b.tgz": "",
      "lib/c.tgz": "",
    },
    ["lib/a/package.json", "lib/a/index.js", "lib/b.tgz"],
  ],
])("%s: the set's install sees just its inputs", ([, command, files, more]) => {
  const { inputs, lacks } = scopeOf(command, files);
  expect(inputs.map(({ path }) => path)).toEqual(["package.json", "package-lock.json", ...more]);
  expect(lacks).toBe("nothing");
});

test.for([
  [
    `${pip} -r requirements.txt 'six>=1'`,
    { "requirements.txt": "idna==3 # x\r\n", "a.py": "" },
    ["requirements.txt"],
  ],
  [
    "uv sync --frozen --extra dev",
    { "pyproject.toml": "", "uv.lock": "", "a.py": "" },
    ["pyproject.toml", "uv.lock"],
  ],
  [
    "cargo generate-lockfile && cargo fetch",
    { "a/Cargo.toml": "", "a/src/lib.rs": "" },
    ["a/Cargo.toml"],
  ],
  [
    `${pip} -r requirements/dev.txt`,
    { "requirements/dev.txt": "-r base.txt\r\n", "requirements/base.txt": "six", "a.py": "" },
    ["requirements/dev.txt", "requirements/base.txt"],
  ],
  ["go mod download", { "go.mod": "", "go.sum": "", "main.go": "" }, ["go.mod", "go.sum"]],
])("`%s` sees no source", ([command, files, seen]) => {
  expect(scopeOf(command, files).inputs.map(({ path }) => path)).toEqual(seen);
});

test.for([
  ["husky", "npm ci", withScripts({ prepare: "husky" }), "from-inputs"],
  ["a member's program", "pnpm install", monorepo({ bin: "index.js" }), "from-inputs"],
  ["a generator", "yarn install", withScripts({ postinstall: "node gen.js" }), "from-sources"],
  ["a member's script", "npm ci", monorepo({ scripts: { prepare: "tsc" } }), "from-sources"],
  ["pip's own package", `${pip} -e .`, { "pyproject.toml": "[project]" }, "from-sources"],
  ["a Python package", "uv sync --frozen", { "pyproject.toml": "[build-system]" }, "from-sources"],
])("%s is left to each checkout", ([, command, files, lacks]) => {
  const scope = scopeOf(command, files);
  expect(scope.lacks).toBe(lacks);
  expect(Object.values(scope.rewritten).join()).not.toContain("scripts");
});

test.for([
  ["an unknown command", "npm ci && make deps", locked],
  ["an unknown flag", "npm ci --prefix=web", locked],
  ["a script that runs first", "npm ci", withScripts({ preinstall: "node pick.js" })],
  ["yarn and a member's script", "yarn install", monorepo({ scripts: { postinstall: "tsc" } })],
  ["members that may be in a submodule", "npm ci", { ...monorepo({}), "apps/b": null }],
  ["a native addon", "npm ci", { ...locked, "binding.gyp": "" }],
  ["tracked packages", "npm ci", { ...locked, "node_modules/a/index.js": "" }],
  [
    "an input in LFS",
    "npm ci",
    { ...locked, ".gitattributes": "*.zip filter=lfs", ".yarn/a.zip": "" },
  ],
  ["an editable package", `${pip} -e .`, { "setup.py": "" }],
  [
    "dependencies that a build works out",
    `${pip} -e .`,
    { "pyproject.toml": '[project]\ndynamic = [\n"version", "dependencies"]' },
  ],
  ["a local requirement", `${pip} -r requirements.txt`, { "requirements.txt": "./lib" }],
  ["a uv workspace", "uv sync --frozen", { "pyproject.toml": "[tool.uv.workspace]" }],
])("%s needs the whole commit", ([, command, files]) => {
  expect(scopeOf(command, files)).toMatchObject({ inputs: null, command });
});

test("only a lockfile makes an install the same on every day", () => {
  expect(scopeOf("npm ci", locked).isLocked).toBe(true);
  expect(scopeOf("npm install --no-package-lock", { "package.json": "{}" }).isLocked).toBe(false);
});
