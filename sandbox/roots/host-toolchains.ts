import { existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { guestPaths } from "../guest/layout.ts";
import { isWithin } from "./confine.ts";
import { type HostPrograms, homeOf, type Python } from "./host-programs.ts";
import { lentBin, type RootPlan } from "./layout.ts";
import type { Tree } from "./tree.ts";

/** What one toolchain adds to the host's root. */
export type Addition = Partial<Omit<RootPlan, "perl" | "node">>;

const guestFolder = "/opt/toolchains";

/** A sandbox has its own of these, so nothing of the host's can keep its path there. */
const takenFolders = [
  ...["/tmp", "/var/tmp", "/run", "/dev", "/etc", "/opt/node"],
  ...[guestPaths.home, guestPaths.workspace, guestPaths.code],
];

const namesIn = (folder: string): string[] => (existsSync(folder) ? readdirSync(folder) : []);

/**
 * Brings the toolchains in. One from outside `/usr` comes in parts, never with the folder around
 * them, where settings and credentials are kept.
 */
export function hostToolchains(
  { python, uv, rust, go }: HostPrograms,
  env: NodeJS.ProcessEnv,
): Addition[] {
  const home = homeOf(env);
  const isShown = (path: string): boolean =>
    isWithin("/usr", path) && !(isWithin("/usr", home) && isWithin(home, path));

  /** A folder such as `~/.local/lib` holds more than the toolchain, and is taken by the piece. */
  function libraries(prefix: string, place: string, own: RegExp, ...folders: string[]): Tree {
    const isShared = isWithin(prefix, join(home, ".local"));
    const parts = folders.flatMap((folder) => {
      const names = namesIn(join(prefix, folder));
      if (isShared) return names.filter((name) => own.test(name)).map((name) => join(folder, name));
      return names.length > 0 ? [folder] : [];
    });
    return Object.fromEntries(
      parts.map((part) => [join(place, part), { bind: realpathSync(join(prefix, part)) }]),
    );
  }

  /** The packages that the host has installed are its own business. */
  const sitePackages = (prefix: string, place: string, tree: Tree): string[] =>
    namesIn(join(prefix, "lib"))
      .map((name) => join("lib", name, "site-packages"))
      .filter((part) => existsSync(join(prefix, part)))
      .map((part) => join(place, relative(prefix, realpathSync(join(prefix, part)))))
      .filter((path) => Object.keys(tree).some((shown) => isWithin(shown, path)));

  function addPython({ program, prefix, hasPip }: Python): Addition {
    const facts = { programs: hasPip ? ["python", "pip"] : ["python"], identity: [program] };
    const names = (folder: string, link: string): Tree => ({
      [`${folder}/python`]: { link },
      [`${folder}/python3`]: { link },
    });
    if (isShown(prefix)) return { ...facts, tree: names(lentBin, program) };
    // Its prefix is compiled into it, as the place of its shared library for one.
    const isMoved = takenFolders.some((folder) => isWithin(folder, prefix));
    const place = isMoved ? `${guestFolder}/python` : prefix;
    const tree = {
      ...names(`${place}/bin`, basename(program)),
      [`${place}/bin/${basename(program)}`]: { bind: program },
      ...libraries(prefix, place, /^(lib)?python3/, "lib", "include"),
    };
    const needsHelp = isMoved && !existsSync(join(prefix, "conda-meta"));
    return {
      ...facts,
      tree,
      hidden: sitePackages(prefix, place, tree),
      path: [`${place}/bin`],
      env: needsHelp ? { LD_LIBRARY_PATH: `${place}/lib` } : {},
    };
  }

  function addUv(program: string): Addition {
    const data = env.XDG_DATA_HOME || join(home, ".local/share");
    const managed = env.UV_PYTHON_INSTALL_DIR || join(data, "uv/python");
    const pythons = namesIn(managed).filter((name) => /^(cpython|pypy|graalpy)-/.test(name));
    const place = `${guestFolder}/uv-python`;
    const tree: Tree = { [`${lentBin}/uv`]: { bind: program } };
    for (const name of pythons)
      tree[join(place, name)] = { bind: realpathSync(join(managed, name)) };
    return {
      tree,
      env: pythons.length > 0 ? { UV_PYTHON_INSTALL_DIR: place } : {},
      programs: pythons.length > 0 ? ["uv", "python"] : ["uv"],
      identity: [program, ...pythons.map((name) => join(managed, name, "bin/python3"))],
    };
  }

  function addRust({ cargo, sysroot }: { cargo: string; sysroot: string }): Addition {
    const place = isShown(sysroot) ? sysroot : `${guestFolder}/rust`;
    const isOwnFolder = existsSync(join(sysroot, "lib/rustlib/multirust-channel-manifest.toml"));
    const tools = namesIn(join(sysroot, "bin")).filter((name) =>
      /^(cargo(-clippy|-fmt)?|clippy-driver|rustc|rustdoc|rustfmt)$/.test(name),
    );
    const tree: Tree = { [`${lentBin}/cargo`]: { bind: cargo } };
    for (const name of tools) tree[`${lentBin}/${name}`] = { link: `${place}/bin/${name}` };
    if (place !== sysroot && isOwnFolder) {
      tree[place] = { bind: sysroot };
    } else if (place !== sysroot) {
      Object.assign(tree, libraries(sysroot, place, /^(rustlib|lib(rustc|std|LLVM))/, "lib"));
      for (const name of tools) tree[`${place}/bin/${name}`] = { bind: join(sysroot, "bin", name) };
    }
    return {
      tree,
      hidden: sitePackages(sysroot, place, tree),
      programs: ["cargo"],
      identity: [cargo, join(sysroot, "bin/rustc")],
    };
  }

  function addGo(goroot: string): Addition {
    const place = isShown(goroot) ? goroot : `${guestFolder}/go`;
    const tree: Tree = place === goroot ? {} : { [place]: { bind: goroot } };
    for (const name of ["go", "gofmt"]) {
      const program = join(goroot, "bin", name);
      if (!existsSync(program)) continue;
      // conda keeps the programs outside the root.
      tree[`${lentBin}/${name}`] = isWithin(goroot, realpathSync(program))
        ? { link: `${place}/bin/${name}` }
        : { bind: realpathSync(program) };
    }
    return { tree, env: { GOROOT: place }, programs: ["go"], identity: [join(goroot, "bin/go")] };
  }

  return [
    python && addPython(python),
    uv && addUv(uv),
    rust && addRust(rust),
    go && addGo(realpathSync(go.GOROOT)),
  ].flatMap((addition) => addition || []);
}
