import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { scratch } from "../support/repository.ts";

const root = fileURLToPath(new URL("../..", import.meta.url));

/** A TypeScript project that depends on this package, with `source` as its main.ts. */
export function userProject(source: string) {
  const folder = scratch("project");
  mkdirSync(join(folder, "node_modules/@types"), { recursive: true });
  symlinkSync(root, join(folder, "node_modules/berth-runtime"));
  symlinkSync(join(root, "node_modules/@types/node"), join(folder, "node_modules/@types/node"));
  const compilerOptions = { target: "es2022", module: "nodenext", strict: true, types: ["node"] };
  const files = {
    "package.json": JSON.stringify({ type: "module", dependencies: { "berth-runtime": "*" } }),
    "tsconfig.json": JSON.stringify({ compilerOptions, files: ["main.ts"] }),
    "main.ts": source,
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);

  const run = (program: string, args: string[], env = {}) =>
    promisify(execFile)(program, args, { cwd: folder, env: { ...process.env, ...env } }).catch(
      (error) => Promise.reject(new Error(`${error.message}${error.stdout}`)),
    );
  return { run, compile: () => run(join(root, "node_modules/.bin/tsc"), []) };
}
