import { type Detection, parseToml, type RootFiles } from "./detection.ts";

/** The usual names for what a project's tests need: as extras, groups and requirements files. */
const forTests = ["dev", "test", "tests", "testing"];

const requirementFiles = [
  "requirements.txt",
  "requirements/base.txt",
  ...forTests.flatMap((name) => [
    `requirements-${name}.txt`,
    `requirements_${name}.txt`,
    `${name}-requirements.txt`,
    `requirements/${name}.txt`,
  ]),
];

export const pythonFiles = [
  "pyproject.toml",
  "uv.lock",
  "setup.py",
  "setup.cfg",
  ...requirementFiles,
];

interface Pyproject {
  project?: {
    name?: unknown;
    dependencies?: unknown;
    "optional-dependencies"?: Record<string, unknown>;
  };
  "build-system"?: unknown;
  "dependency-groups"?: Record<string, unknown>;
  tool?: { uv?: { workspace?: unknown }; poetry?: { "package-mode"?: unknown } };
}

/** First on every sandbox's PATH. */
const venv = ".git/berth/venv";

const ignored = ["__pycache__/", "*.egg-info/", ".pytest_cache/"];

/** A requirement's markers take either kind of quote. */
const quote = (requirement: string): string => `'${requirement.replaceAll("'", '"')}'`;

/** PowerShell saves `pip freeze` as UTF-16, which pip reads and which arrives here with NULs. */
const namesPytest = (text: string): boolean =>
  /^[ \t\uFFFD]*pytest(?![a-z\d])/im.test(text.replaceAll("\0", ""));

export function detectPython(files: RootFiles, programs: readonly string[]): Detection | undefined {
  const [hasPip, hasUv] = ["pip", "uv"].map((name) => programs.includes(name));
  if (!programs.includes("python") || !(hasPip || hasUv)) return undefined;
  const pyproject = parseToml<Pyproject>("pyproject.toml", files["pyproject.toml"] ?? "");
  const { project, tool } = pyproject;
  const requirements = requirementFiles.filter((name) => files[name] !== undefined);
  const extras = forTests.filter((name) => project?.["optional-dependencies"]?.[name]);
  const groups = forTests.filter((name) => pyproject["dependency-groups"]?.[name]);
  const listed = withoutItself(pyproject, [
    ...[project?.dependencies].flat(),
    ...extras.flatMap((name) => project?.["optional-dependencies"]?.[name]),
    ...expandGroups(pyproject, groups),
  ]);

  const isLocked = files["uv.lock"] !== undefined;
  if (hasUv && (project || tool?.uv?.workspace) && (isLocked || tool?.uv)) {
    const sync = [
      // Without a lockfile, uv writes one, and would hold the next install to it.
      isLocked ? "uv sync --frozen" : "uv sync --upgrade",
      ...(tool?.uv?.workspace ? ["--all-packages"] : []),
      ...extras.map((name) => `--extra ${name}`),
      ...groups.filter((name) => name !== "dev").map((name) => `--group ${name}`),
    ];
    const hasPytest =
      namesPytest(listed.join("\n")) || /^name = "pytest"/m.test(files["uv.lock"] ?? "");
    return detection(sync.join(" "), hasPytest, isLocked ? [] : ["/uv.lock"]);
  }

  const isPackage =
    files["setup.py"] !== undefined ||
    (pyproject["build-system"] !== undefined && tool?.poetry?.["package-mode"] !== false);
  const dependencies = [...requirements.map((name) => `-r ${name}`), ...listed.map(quote)];
  // Apart from the package itself, so that they can be shared between commits.
  const batches = [
    ...(dependencies.length > 0 ? [dependencies.join(" ")] : []),
    ...(isPackage ? [extras.length > 0 ? `-e '.[${extras.join()}]'` : "-e ."] : []),
  ];
  if (batches.length === 0) return undefined;
  const install = [
    // pip removes nothing, so it starts from an empty environment.
    `rm -rf ${venv}`,
    ...(hasPip ? [] : [`uv venv ${venv}`]),
    ...batches.map((batch) => `${hasPip ? "pip" : "uv pip"} install ${batch}`),
  ];
  const named = [...listed, ...requirements.map((name) => files[name])];
  return detection(install.join(" && "), namesPytest(named.join("\n")));
}

function detection(install: string, hasPytest: boolean, more: string[] = []): Detection {
  return {
    commands: { install, ...(hasPytest && { test: "python -m pytest" }) },
    ignored: [...ignored, ...more],
  };
}

/** The requirements of dependency groups, which only the newest pip reads by itself. */
function expandGroups(pyproject: Pyproject, names: string[]): string[] {
  const groups = new Set(names);
  const requirements: string[] = [];
  for (const name of groups) {
    for (const entry of [pyproject["dependency-groups"]?.[name] ?? []].flat()) {
      if (typeof entry === "string") requirements.push(entry);
      else groups.add(String((entry as Record<string, unknown>)["include-group"]));
    }
  }
  return requirements;
}

/** `app[test]` in the project `app` means its own extra, not a package on the registry. */
function withoutItself({ project }: Pyproject, entries: unknown[]): string[] {
  const plain = (name: unknown): string =>
    String(name)
      .trim()
      .toLowerCase()
      .replace(/[-_.]+/g, "-");
  const extras = Object.entries(project?.["optional-dependencies"] ?? {});
  const pending = new Set(entries);
  const others: string[] = [];
  for (const entry of pending) {
    if (typeof entry !== "string") continue;
    const [, name, wanted = ""] = /^\s*([\w.-]*)\s*(?:\[([^\]]*)\])?/.exec(entry) ?? [];
    if (plain(name) !== plain(project?.name)) others.push(entry);
    // One with a marker is left to the install of the package itself.
    else if (!entry.includes(";")) {
      const named = extras.filter(([extra]) => wanted.split(",").map(plain).includes(plain(extra)));
      for (const requirement of named.flatMap(([, list]) => list)) pending.add(requirement);
    }
  }
  return others;
}
