import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { testToolchains } from "../../scripts/setup/test-toolchains.js";

if (!existsSync(testToolchains.debian)) {
  throw new Error("These tests need `node scripts/setup.js test-toolchains`.");
}

export const toolPath = [join(testToolchains.conda, "bin"), process.env.PATH].join(delimiter);

export const busybox = ["bin/busybox", "usr/bin/busybox"]
  .map((path) => join(testToolchains.debian, path))
  .find((path) => existsSync(path)) as string;

export const pytestFiles = join(testToolchains.debian, "usr/lib/python3/dist-packages");
