import { build } from "esbuild";
import { expect, test } from "vitest";

test("the client loads nothing of the server", async () => {
  const { metafile } = await build({
    entryPoints: ["dist/http/sdk/index.js"],
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    metafile: true,
    write: false,
  });
  const files = Object.keys(metafile.inputs);
  expect(
    files
      .filter((file) => !/^dist\/(http\/(client|contract|sdk)|sandbox\/transfer)\b/.test(file))
      .sort(),
  ).toEqual(["dist/actors/error.js", "dist/workers/runner/head-and-tail.js"]);
  const packages = Object.values(metafile.outputs)
    .flatMap(({ imports }) => imports)
    .filter(({ kind, path }) => kind === "import-statement" && !path.startsWith("node:"))
    .map(({ path }) => path);
  expect(new Set(packages)).toEqual(new Set(["eventsource-parser", "zod"]));
});
