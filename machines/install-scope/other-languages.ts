import { type Commit, hasSubmodules, nameOf, type Part, tracks } from "./part.ts";

const requirementsFile =
  /(^|\/)(requirements\/[^/]*|[^/]*(requirements|constraints)[^/]*)\.(txt|in)$/;

export function isToolchainManifest(path: string): boolean {
  return (
    ["pyproject.toml", "uv.toml"].includes(path) ||
    requirementsFile.test(path) ||
    /(^|\/)\.cargo\/config(\.toml)?$/.test(path)
  );
}

const plain = (command: string): Pick<Part, "command" | "completion" | "lacks"> => ({
  command,
  completion: command,
  lacks: "nothing",
});

/** The set holds what the project depends on. A project that is a package is built from its sources. */
export function uvPart(command: string, commit: Commit): Part | undefined {
  const sync =
    /^uv sync( --(frozen|locked|upgrade|all-[a-z]+|no-dev|quiet|(extra|group) [\w-]+))*$/;
  if (!sync.test(command)) return undefined;
  const project = ["pyproject.toml", "uv.toml"].map((path) => commit.texts.get(path)).join("\n");
  const isPackage = /build-system|\bpackage *= *true/.test(project) || tracks(commit, "setup.py");
  return {
    reads: (path) => ["pyproject.toml", "uv.lock", "uv.toml", ".python-version"].includes(path),
    command: `${command} --no-install-project`,
    completion: command.replace(" --upgrade", ""),
    lacks: isPackage ? "from-sources" : "nothing",
    isLocked: tracks(commit, "uv.lock") && !command.includes("--upgrade"),
    needsCommit:
      /\bworkspace\b|\bpath *=|file:|find-links|\bflat\b/.test(project) ||
      (/\bdynamic *=/.test(project) && !command.includes("--frozen")),
  };
}

export function pipPart(command: string, commit: Commit): Part | undefined {
  if (
    /^(python3? -m venv|uv venv)( --?[a-z-]+)*( [\w./-]+)?$|^rm -rf \.git\/berth\/venv$/.test(
      command,
    )
  ) {
    const reads = (path: string): boolean =>
      [".python-version", "uv.toml", "pyproject.toml"].includes(path);
    return { ...plain(command), completion: "true", reads, isLocked: true, needsCommit: false };
  }
  const install = /^(?:uv pip|[\w./-]*pip3?|[\w./-]*python3? -m pip) install( .*)$/;
  const options = install.exec(command)?.[1] ?? "";
  // The project itself is built from its sources, on top of the set.
  if (/^ -e (\.|'\.\[[\w,]+\]')$/.test(options)) {
    const part = { command: "true", completion: command, lacks: "from-sources" } as const;
    return { ...part, reads: () => false, isLocked: true, needsCommit: false };
  }
  // A quoted word is a requirement, unless it could be a path.
  const quoted = / '\w(?:[^'/@]|'\\'')*'/g;
  if (options === "" || !/^( --quiet| -q| -r [\w./-]+)*$/.test(options.replace(quoted, "")))
    return undefined;
  const named = options.match(/(?<= -r )\S+/g) ?? [];
  const lines = [...commit.texts]
    .filter(([path]) => requirementsFile.test(path))
    .flatMap(([, text]) => text.split("\n"))
    .map((line) => line.replace(/(^|\s)#.*/, "").trim())
    .filter(Boolean);
  const included = lines.flatMap((line) => /^-[rc] *(\S+)$/.exec(line)?.[1] ?? []);
  const packages = lines.filter((line) => !/^(-[rc] *\S+$|--hash=)/.test(line));
  return {
    ...plain(command),
    reads: (path) => requirementsFile.test(path),
    // Without hashes, nothing says that what the packages depend on is listed too.
    isLocked: !options.includes("'") && lines.some((line) => line.includes("--hash=")),
    needsCommit:
      ![...named, ...included].every((path) => requirementsFile.test(path)) ||
      // A path, an option or an archive, where a package's name was due.
      packages.some(
        (line) => /^\W|^[^;@]*\/|file:|\.(whl|gz|zip)$/.test(line) && !line.includes("https://"),
      ),
  };
}

/** Cargo refuses a manifest whose targets have no files, but reads none of them. */
export function cargoPart(command: string, commit: Commit): Part | undefined {
  if (!/^cargo (fetch|generate-lockfile)( --(locked|quiet))*$/.test(command)) return undefined;
  const resolves = command.includes("generate-lockfile");
  const isVendored = [...commit.texts].some(
    ([path, text]) => path.includes(".cargo/") && /directory|local-registry|include/.test(text),
  );
  return {
    ...plain(command),
    reads: (path) =>
      /^(Cargo\.(toml|lock)|rust-toolchain(\.toml)?)$/.test(nameOf(path)) ||
      path.startsWith(".cargo/"),
    expects: (path) => path.endsWith(".rs"),
    ...(resolves && { completion: "true" }),
    isLocked: tracks(commit, "Cargo.lock") && !resolves,
    needsCommit: isVendored || hasSubmodules(commit),
  };
}

export function goPart(command: string, commit: Commit): Part | undefined {
  if (!/^go mod download( all)?$/.test(command)) return undefined;
  return {
    ...plain(command),
    reads: (path) => /^go\.(mod|sum|work|work\.sum)$/.test(nameOf(path)),
    isLocked: true,
    needsCommit: hasSubmodules(commit),
  };
}
