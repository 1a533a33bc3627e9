import {
  type Commit,
  folderOf,
  hasSubmodules,
  nameOf,
  type Part,
  pathFrom,
  tracks,
} from "./part.ts";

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
  const flag = "--(frozen|locked|upgrade|all-[a-z]+|no-dev|quiet|(extra|group) [\\w-]+)";
  if (!new RegExp(`^uv sync( ${flag})*$`).test(command)) return undefined;
  const project = ["pyproject.toml", "uv.toml"].map((path) => commit.texts.get(path)).join("\n");
  const isPackage = /build-system|\bpackage *= *true/.test(project) || tracks(commit, "setup.py");
  return {
    reads: (path) => ["pyproject.toml", "uv.lock", "uv.toml", ".python-version"].includes(path),
    command: `${command} --no-install-project`,
    completion: command.replace("--upgrade", "--frozen"),
    lacks: isPackage ? "from-sources" : "nothing",
    isLocked: tracks(commit, "uv.lock") && !command.includes("--upgrade"),
    needsCommit:
      /\bworkspace\b|\bpath *=|file:|find-links|\bflat\b/.test(project) ||
      (/\bdynamic *=/.test(project) && !command.includes("--frozen")),
  };
}

/** Making a virtual environment, or clearing Berth's own away. */
export function venvPart(command: string): Part | undefined {
  const making = /^(python3? -m venv|uv venv)( --?[a-z-]+)*( [\w./-]+)?$/;
  if (!making.test(command) && command !== "rm -rf .git/berth/venv") return undefined;
  const choosers = [".python-version", "uv.toml", "pyproject.toml"];
  const reads = (path: string): boolean => command.startsWith("uv") && choosers.includes(path);
  return { ...plain(command), completion: "true", reads, isLocked: true, needsCommit: false };
}

const pip = "uv pip|[\\w./-]*pip3?|[\\w./-]*python3? -m pip";

/** The project itself is built from its sources, over a set that `pyproject.toml` alone decides. */
export function editablePart(command: string, commit: Commit): Part | undefined {
  const program = new RegExp(`^(${pip}) install -e (\\.|'\\.\\[[\\w,-]+\\]')$`).exec(command)?.[1];
  if (!program) return undefined;
  const project = commit.texts.get("pyproject.toml") ?? "";
  const isListed =
    /^\[project\]/m.test(project) &&
    !/\bdynamic\s*=\s*\[[^\]]*dependencies|poetry\.dependencies|file:/.test(project);
  return {
    reads: (path) => path === "pyproject.toml",
    // It makes the environment. One that is no part of the set would outlive a change of sets.
    command: `${program} list`,
    completion: command,
    lacks: "from-sources",
    isLocked: false,
    needsCommit: !isListed,
  };
}

export function pipPart(command: string, commit: Commit): Part | undefined {
  const argument = "--quiet|-q|-r [\\w./-]+|'[^']*'";
  if (!new RegExp(`^(${pip}) install( (${argument}))+$`).test(command)) return undefined;
  const named = command.match(/(?<= -r )\S+/g) ?? [];
  const lines = [...commit.texts]
    .filter(([path]) => requirementsFile.test(path))
    // One file names another from its own folder.
    .flatMap(([path, text]) =>
      text
        .replace(/^(-[rc] *)([\w./-]+)/gm, (_, flag, name) => flag + pathFrom(folderOf(path), name))
        .split("\n"),
    )
    .concat(command.split("'").filter((_, index) => index % 2 === 1))
    .map((line) => line.replace(/(^|\s)#.*/, "").trim())
    .filter(Boolean);
  const included = lines.flatMap((line) => /^-[rc] *(\S+)$/.exec(line)?.[1] ?? []);
  const packages = lines.filter((line) => !/^(-[rc] *\S+$|--hash=)/.test(line));
  return {
    ...plain(command),
    reads: (path) =>
      requirementsFile.test(path) || (command.startsWith("uv") && isToolchainManifest(path)),
    // Without hashes, nothing says that what the packages depend on is listed too.
    isLocked: !command.includes("'") && lines.some((line) => line.includes("--hash=")),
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
