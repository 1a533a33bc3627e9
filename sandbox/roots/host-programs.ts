import { execFile } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { HostCheck } from "../contract.ts";
import { findProgram, systemPath } from "../host-tools.ts";

export interface Python {
  program: string;
  prefix: string;
  /** Whether it can make a virtual environment with pip in it. */
  hasPip: boolean;
}

/** The host's toolchains, by their real paths: behind the shims of rustup and pyenv. */
export interface HostPrograms {
  python?: Python;
  uv?: string;
  rust?: { cargo: string; sysroot: string };
  /** What `go env` says. */
  go?: Record<string, string> & { GOROOT: string };
}

const answerLimitMs = 20_000;

export const homeOf = (env: NodeJS.ProcessEnv): string => env.HOME || homedir();

export const cargoHomeOf = (env: NodeJS.ProcessEnv): string =>
  env.CARGO_HOME || join(homeOf(env), ".cargo");

/** What a program prints outside any project, or undefined if it fails. It downloads nothing. */
export async function ask(
  program: string,
  args: string[],
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  const offline = { ...env, RUSTUP_AUTO_INSTALL: "0", GOTOOLCHAIN: "local" };
  const options = { env: offline, cwd: "/", timeout: answerLimitMs };
  const answer = await promisify(execFile)(program, args, options).catch(() => undefined);
  return answer?.stdout.trim();
}

const describePython = `
import os, sys
print(os.path.realpath(getattr(sys, "_base_executable", sys.executable)))
print(os.path.realpath(sys.base_prefix))
print(os.path.exists(os.path.dirname(os.__file__) + "/ensurepip/__main__.py"))
`;

export async function findHostPrograms(env: NodeJS.ProcessEnv): Promise<HostPrograms> {
  // A service's PATH lacks the folders that installers add to a login shell's.
  const folders = [
    ...`${env.PATH ?? ""}${delimiter}${systemPath}`.split(delimiter),
    join(cargoHomeOf(env), "bin"),
    join(homeOf(env), ".local/bin"),
    "/usr/local/go/bin",
  ];
  const candidates = (name: string): string[] => [
    ...new Set(folders.flatMap((folder) => findProgram(name, folder) ?? [])),
  ];
  // A shim may stand for nothing.
  async function firstAnswer(name: string, ...args: string[]): Promise<string | undefined> {
    for (const program of candidates(name)) {
      const answer = await ask(program, args, env);
      if (answer) return answer;
    }
    return undefined;
  }
  const [python, sysroot, go] = await Promise.all([
    firstAnswer("python3", "-I", "-S", "-c", describePython),
    firstAnswer("rustc", "--print", "sysroot"),
    firstAnswer("go", "env", "-json"),
  ]);
  const [program, prefix, hasPip] = python?.split("\n").slice(-3) ?? [];
  const native = (paths: string[]): string | undefined =>
    paths
      .filter((path) => existsSync(path) && !path.includes("/shims/"))
      .map((path) => realpathSync(path))
      .find((path) => basename(path) !== "rustup");
  const cargo = sysroot && native([join(sysroot, "bin/cargo"), ...candidates("cargo")]);
  return {
    python: program && prefix ? { program, prefix, hasPip: hasPip === "True" } : undefined,
    uv: native([...(prefix ? [join(prefix, "bin/uv")] : []), ...candidates("uv")]),
    rust: cargo ? { cargo, sysroot: realpathSync(sysroot) } : undefined,
    go: go ? JSON.parse(go) : undefined,
  };
}

/** `rg` and `fd`, by name: those that set-up installed, else the host's. Debian's `fd` is `fdfind`. */
export function findSearchTools(): Record<string, string> {
  const installed = fileURLToPath(new URL("../../../.tools/bin", import.meta.url));
  const folders = [installed, process.env.PATH, systemPath].join(delimiter);
  const found = {
    rg: findProgram("rg", folders),
    fd:
      findProgram("fd", installed) ?? findProgram("fdfind", folders) ?? findProgram("fd", folders),
  };
  return Object.fromEntries(
    Object.entries(found).flatMap(([name, path]) => (path ? [[name, realpathSync(path)]] : [])),
  );
}

export function checkSearchTools(): HostCheck {
  const name = "rg and fd";
  const found = findSearchTools();
  const missing = ["rg", "fd"].filter((tool) => !found[tool]);
  if (missing.length === 0) return { name, status: "ok", detail: `${found.rg}, ${found.fd}` };
  const fix = "Run `npm run setup`, or install ripgrep and fd, then start the server again.";
  return { name, status: "warn", detail: `sandboxes have no ${missing.join(" and no ")}`, fix };
}
