import { expect, it } from "vitest";
import { detectCommands } from "#berth/machines/detect-commands";
import { scopeInstall } from "#berth/machines/install-scope/index";

const everything = ["node", "npm", "python", "pip", "uv", "cargo", "go"];
const without = (...names: string[]) => everything.filter((name) => !names.includes(name));
const commands = (files, programs = everything, given = {}) =>
  detectCommands(files, given, programs).commands;
const fresh = "rm -rf .git/berth/venv &&";

const project = `
[project]
name = "app"
dependencies = ["a>=1; os_name == 'posix'"]
optional-dependencies = { test = ["PyTest>=8"], docs = ["sphinx"] }
[dependency-groups]
dev = [{ include-group = "lint" }]
lint = ["ruff", { include-group = "dev" }]
`;

const requirements = `'a>=1; os_name == "posix"' 'PyTest>=8' 'ruff'`;

it.each([
  [
    "uv.lock",
    { "pyproject.toml": project, "uv.lock": "" },
    everything,
    "uv sync --frozen --extra test",
  ],
  [
    "uv without a lockfile",
    { "pyproject.toml": "[tool.uv.workspace]" },
    everything,
    "uv sync --upgrade --all-packages",
  ],
  [
    "uv.lock without uv",
    { "pyproject.toml": project, "uv.lock": "" },
    without("uv"),
    `${fresh} pip install ${requirements}`,
  ],
  [
    "a package",
    { "pyproject.toml": `${project}[build-system]` },
    everything,
    `${fresh} pip install ${requirements} && pip install -e '.[test]'`,
  ],
  [
    "requirements files",
    { "setup.py": "", "requirements.txt": "", "requirements/dev.txt": "" },
    everything,
    `${fresh} pip install -r requirements.txt -r requirements/dev.txt && pip install -e .`,
  ],
  [
    "a Python without pip",
    { "requirements.txt": "" },
    without("pip"),
    `${fresh} uv venv .git/berth/venv && uv pip install -r requirements.txt`,
  ],
  [
    "extras that name the project itself",
    { "pyproject.toml": project.replace('"ruff"', '"App[docs, test]"') },
    everything,
    `${fresh} pip install ${requirements.replace("ruff", "sphinx")}`,
  ],
  ["a linter's settings", { "pyproject.toml": "[tool.ruff]" }, everything, undefined],
  ["Cargo.lock", { "Cargo.toml": "", "Cargo.lock": "" }, everything, "cargo fetch --locked"],
  ["vendored modules", { "go.mod": "", "vendor/modules.txt": "" }, everything, undefined],
  ["no tools", { "go.mod": "", "Cargo.toml": "", "pyproject.toml": "[" }, ["node"], undefined],
])("chooses the install for %s", (_, files, programs, install) => {
  expect(commands(files, programs).install).toBe(install);
});

it("joins the commands of several ecosystems, and lets an admin replace each", () => {
  const files = {
    "package.json": '{"scripts": {"test": "x"}}',
    "package-lock.json": "",
    "requirements.txt": "# tools\r\npytest==8\r\n",
    "go.mod": "",
  };
  expect(commands(files)).toEqual({
    install: `npm ci && ${fresh} pip install -r requirements.txt && go mod download`,
    build: "go build -o /dev/null ./...",
    test: "npm run test && python -m pytest && go test ./...",
  });
  const addon = { "package.json": '{"scripts": {"build": "napi build"}}', "Cargo.toml": "" };
  expect(commands(addon).build).toBe("npm run build");
  expect(commands(files, everything, { install: "make", build: "", test: "" })).toEqual({
    install: "make",
  });
});

it("offers no test that would find nothing to run", () => {
  expect(commands({ "requirements.txt": "# pytest\nflask" }).test).toBeUndefined();
});

it("reads manifests as Windows saves them, and names the line of a broken one", () => {
  const files = { "package.json": '{"dependencies":\n{"a": "1"}}', "pyproject.toml": project };
  const saved = Object.entries(files).map(([name, text]) => [
    name,
    `\uFEFF${text.replaceAll("\n", "\r\n")}`,
  ]);
  expect(commands(Object.fromEntries(saved))).toEqual(commands(files));
  const frozen = Buffer.from("\uFEFFpytest==8\r\n", "utf16le").toString();
  expect(commands({ "requirements.txt": frozen }).test).toBe("python -m pytest");
  const broken = { "pyproject.toml": "[project]\nname = app" };
  expect(() => commands(broken)).toThrow(/pyproject.toml is not valid TOML \(line 2/);
  expect(commands(broken, everything, { install: "make" })).toEqual({ install: "make" });
});

it.each([
  [{ "pyproject.toml": project, "uv.lock": "", ".python-version": "" }],
  [{ "pyproject.toml": `${project}[tool.uv]` }],
  [
    {
      "pyproject.toml": `${project}[build-system]`,
      "requirements/dev.txt": "a",
      "constraints.txt": "",
    },
  ],
  [{ "Cargo.toml": "", "crates/a/Cargo.toml": "", ".cargo/config.toml": "" }],
  [{ "Cargo.toml": "", "Cargo.lock": "", "go.work": "", "api/go.mod": "", "api/go.sum": "" }],
])("lets the manifests decide an install, and no source file (case %#)", (manifests) => {
  const paths = [...Object.keys(manifests), "main.go", "src/lib.rs", "app.py"];
  const files = paths.map((path) => ({ path, mode: "100644", object: path }));
  const commit = { files, texts: new Map(Object.entries(manifests)) };
  const { inputs } = scopeInstall(commands(manifests).install, commit);
  expect(inputs.map(({ path }) => path)).toEqual(Object.keys(manifests));
});
