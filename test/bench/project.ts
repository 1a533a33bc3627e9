import { execFile, execFileSync } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { makeRepository, scratch } from "../support/repository.ts";
import { timed } from "./measure.ts";

const runFile = promisify(execFile);

/** Packages of 50 files in five folders, each of 2 KB: about the shape of a real node_modules. */
export const installer = `
  import { mkdirSync, writeFileSync } from "node:fs";
  for (let file = 0; file < Number(process.argv[2]); file++) {
    const folder = \`node_modules/package-\${Math.floor(file / 50)}/lib-\${Math.floor(file / 10) % 5}\`;
    if (file % 10 === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(\`\${folder}/\${file}.js\`, \`// \${file}\\n\`.padEnd(2048));
  }
`;

/** A repository whose install makes that many files, with one tracked file for each hundred. */
export function makeProject(dependencyFiles: number) {
  const sources = Array.from({ length: dependencyFiles / 100 }, (_, n) => [
    `src/${n % 20}/${n}.ts`,
    `export const id = "${crypto.randomUUID()}";\n`.repeat(100),
  ]);
  const files = { ".gitignore": "node_modules\n", "install.mjs": installer };
  const { path } = makeRepository({ ...files, ...Object.fromEntries(sources) });
  return { path, commands: { install: `node install.mjs ${dependencyFiles}` } };
}

/** Installs the project on the host, and returns a function that times attaches without Berth. */
export function cloneAndHardlink({ path, commands }) {
  execFileSync("bash", ["--norc", "-c", commands.install], { cwd: path });
  const owner = process.getuid() === 0 ? "65534" : String(process.getuid());
  const script = `
    git clone --quiet --no-hardlinks "$1" "$2"
    cp -al "$1/node_modules" "$2/node_modules"
    chown -R "$3" "$2"
    cd "$2" && echo ready`;
  const folder = scratch("clones");
  const make = (clone: string) =>
    runFile("bash", ["--norc", "-ec", script, "-", path, clone, owner]);
  return async (count = 1) => {
    const clones = Array.from({ length: count }, (_, n) => join(folder, `clone-${n}`));
    const ms = await timed(() => Promise.all(clones.map(make)));
    const kilobytes = ownKilobytes(clones[0], path);
    await Promise.all(clones.map((clone) => runFile("rm", ["-rf", clone])));
    // Or Berth's next fsync would pay for this side's writes.
    execFileSync("sync", ["--file-system", folder]);
    return { ms, kilobytes };
  };
}

/** The disk that a folder takes, less the files that it shares with others. */
export function ownKilobytes(folder: string, ...others: string[]) {
  // du counts a hardlinked file once, where it first meets it. It cannot enter overlayfs's empty
  // work folder, which has mode 000.
  const args = ["-sk", "--exclude=work/work", ...others, folder];
  return Number.parseInt(execFileSync("du", args).toString().trim().split("\n").at(-1), 10);
}
