import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { unpackPackages } from "./private-apt.js";
import { outputOf, root, run, say } from "./shell.js";
import { installSystemPackages } from "./system-packages.js";

/** Where the tests find them. Berth itself never looks here. */
export const testToolchains = {
  conda: join(root, ".tools/test-toolchains"),
  debian: join(root, ".tools/test-packages"),
};

/** BusyBox is what the tests' images are made of, and pytest what their index serves. */
const debianPackages = [
  "busybox-static",
  ...["pytest", "attr", "iniconfig", "packaging", "pluggy"].map((name) => `python3-${name}`),
];

/** The real tools that the tests of Python, Cargo, Go and images run. Only `test:long` asks for it. */
export function installTestToolchains() {
  mkdirSync(join(root, ".tools"), { recursive: true });
  installSystemPackages({ cc: ["gcc", "libc6-dev"] });
  if (!existsSync(join(testToolchains.conda, "complete"))) installFromCondaForge();
  if (existsSync(testToolchains.debian)) return;
  say("unpacking BusyBox and pytest into .tools/, for the tests");
  const scratch = mkdtempSync(join(root, ".tools/download-"));
  try {
    renameSync(unpackPackages(debianPackages, scratch), testToolchains.debian);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

function installFromCondaForge() {
  const packages = [
    "uv",
    // The last Go that comes with its library compiled, which saves each build half a minute.
    "go-nocgo=1.19",
    ...(outputOf(["cargo", "--version"]) ? [] : ["rust"]),
    ...(outputOf(["python3", "-m", "ensurepip", "--version"]) ? [] : ["python=3.11"]),
  ];
  if (!outputOf(["micromamba", "--version"])) {
    throw new Error(`the tests need micromamba, to get ${packages.join(", ")}. Put it on PATH.`);
  }
  say(`installing ${packages.join(", ")} into .tools/, for the tests`);
  rmSync(testToolchains.conda, { recursive: true, force: true });
  const channel = ["--override-channels", "--channel", "conda-forge"];
  run(["micromamba", "create", "-qy", "--prefix", testToolchains.conda, ...channel, ...packages]);
  writeFileSync(join(testToolchains.conda, "complete"), "");
}
