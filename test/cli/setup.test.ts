import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { downloadRelease } from "../../scripts/setup/runsc.js";

let folder: string;
beforeEach(() => {
  folder = fs.mkdtempSync(join(tmpdir(), "berth-setup-"));
  return () => fs.rmSync(folder, { recursive: true });
});

const write = (file, content) =>
  fs.writeFileSync(
    join(folder, file),
    typeof content === "string" ? content : JSON.stringify(content),
  );
const node = (...args) => spawnSync(process.execPath, args, { cwd: folder, encoding: "utf8" });

describe("the build", () => {
  const build = () => node("scripts/setup.js", "build");
  const built = () => fs.readdirSync(join(folder, "dist")).sort();

  beforeEach(() => {
    fs.cpSync("scripts", join(folder, "scripts"), { recursive: true });
    for (const name of ["source", "node_modules"]) fs.mkdirSync(join(folder, name));
    fs.symlinkSync(resolve("node_modules/.bin"), join(folder, "node_modules/.bin"));
    write("package.json", { type: "module", version: "1.2.3", bin: { berth: "dist/main.js" } });
    write("package-lock.json", {});
    write("tsconfig.json", {
      compilerOptions: { rootDir: "source", outDir: "dist", lib: ["es5"] },
      include: ["source"],
    });
    write("source/main.ts", "export const main = 1;");
    write("source/extra.ts", "export const extra = 1;");
    expect(build()).toMatchObject({
      status: 0,
      stdout: "",
      stderr: "setup: building into dist/\n",
    });
  });

  test("records the version, and does nothing the second time", () => {
    const identity = JSON.parse(fs.readFileSync(join(folder, "dist/build.json"), "utf8"));
    expect(identity).toEqual({ version: "1.2.3", commit: "unknown" });
    expect(build()).toMatchObject({ status: 0, stderr: "" });
  });

  test("leaves no stale file, and replaces a lost one", () => {
    fs.rmSync(join(folder, "source/extra.ts"));
    build();
    expect(built()).toEqual(["build.json", "main.js"]);
    fs.rmSync(join(folder, "dist/main.js"));
    build();
    expect(built()).toEqual(["build.json", "main.js"]);
  });

  test("fails for as long as the source has a type error", () => {
    write("source/extra.ts", 'export const extra: number = "one";');
    for (const result of [build(), build()]) {
      expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining("extra.ts(1,") });
    }
  });
});

test("gVisor's release is kept only if it matches its checksum", async () => {
  const checksum = `${createHash("sha512").update("good").digest("hex")}  runsc\n`;
  const server = createServer(({ url }, response) => {
    response.end(url.endsWith(".sha512") ? checksum : url.split("/")[1]);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  const origin = `http://127.0.0.1:${server.address().port}`;

  await expect(downloadRelease(`${origin}/damaged`, folder)).rejects.toThrow("checksum");
  expect(fs.readdirSync(folder)).toEqual([]);
  expect(fs.readFileSync(await downloadRelease(`${origin}/good`, folder), "utf8")).toBe("good");
});

describe("CI's last line", () => {
  const file = (status, ...tests) => ({
    status,
    assertionResults: tests.map((status) => ({ status })),
  });
  const good = file("passed", "passed", "passed");

  test.each([
    ["2 passed, 0 failed", 0, [good], []],
    ["3 passed, 2 failed", 1, [good, file("failed", "passed", "failed", "skipped")], ["test"]],
    ["2 passed, 1 failed", 1, [good, file("failed")], ["test"]],
    ["2 passed, 1 failed", 1, [good], ["lint"]],
    ["0 passed, 1 failed", 1, undefined, ["test"]],
  ])("is %s (case %#)", (line, status, testResults, failedChecks) => {
    for (const [index, one] of (testResults ?? []).entries()) {
      write(`${index}.json`, { testResults: [one] });
    }
    const result = node(resolve("scripts/count-results.js"), ".", ...failedChecks);
    expect(result).toMatchObject({ stdout: `${line}\n`, status });
  });
});
