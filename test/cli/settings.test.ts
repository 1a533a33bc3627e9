import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { settings } from "#berth/http/contract/settings";
import { removeScratch, scratch } from "../support/repository.ts";
import { newUser, refusal, run } from "./shell.ts";

afterAll(removeScratch);

function configFile(content, path = join(scratch(), "berth.yaml")) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

/** With no server, a command says for which data folder it looked. */
const list = (args = [], env = {}) =>
  run(["repo", "list", ...args], { env: { ...newUser(), ...env } });
const dataFolder = async (args, env?) =>
  /running for (.*?)\. Start/.exec((await list(args, env)).stderr)?.[1];

test("a flag wins over a variable, a variable over the file, and the file over the default", async () => {
  const [folder, env] = [scratch(), newUser()];
  expect(await dataFolder([], env)).toBe(`${env.XDG_DATA_HOME}/berth`);
  configFile(`data: ${folder}/usual`, join(env.XDG_CONFIG_HOME, "berth/config.yaml"));
  expect(await dataFolder([], env)).toBe(`${folder}/usual`);
  env.BERTH_CONFIG = configFile(`data: ${folder}/named`);
  expect(await dataFolder([], { ...env, BERTH_DATA: "" })).toBe(`${folder}/named`);
  env.BERTH_DATA = `${folder}/variable`;
  expect(await dataFolder([], env)).toBe(`${folder}/variable`);
  expect(await dataFolder(["--data", `${folder}/flag`], env)).toBe(`${folder}/flag`);
});

describe("the file", () => {
  test.each([
    ["a BOM and CRLF", "\uFEFF# Berth\r\n\r\nport: 1\r\ndata: here\r\n"],
    ["CR alone", "# Berth\rport: 1\rdata: here\r"],
    ["other spellings", "Data: here\nlog_level: WARN\nport: '80'\nreadToken: 0123\nhost:\n"],
  ])("is read with %s, and its paths start at its folder", async (_, content) => {
    const path = configFile(content);
    expect(await dataFolder(["--config", path])).toBe(join(dirname(path), "here"));
  });

  test("may start a path at the home folder", async () => {
    const path = configFile("data: ~/no-such-berth");
    expect(await dataFolder(["--config", path])).toBe(join(homedir(), "no-such-berth"));
  });

  test.each([
    ["host: ::1\nprot: 80", /line 2: "prot" is not a setting\. Did you mean "port"\?/],
    ["port: eighty", /line 1: "port" must be a whole number, not "eighty"/],
    ["logLevel: info\nlog-level: warn", /line 2: "log-level" is set twice/],
    ["port = 80", /line 1: write each setting as "key: value"/],
    ["port: 80\n\thost: x", /line \d: this is not valid YAML/],
    [Buffer.from("\uFEFFport: 80", "utf16le"), /is not UTF-8/],
  ])("is refused, with the cause (case %#)", async (content, message) => {
    expect(await list(["--config", configFile(content)])).toMatchObject(refusal(2, message));
  });

  test("must exist if it is named", async () => {
    const missing = join(scratch(), "missing.yaml");
    expect(await list(["--config", missing])).toMatchObject(
      refusal(2, /missing\.yaml cannot be read/),
    );
  });
});

test.each([
  [{ BERTH_PROT: "80" }, /BERTH_PROT is not a setting\. Did you mean BERTH_PORT\?/],
  [{ BERTH_ADMIN_TOKN: "x" }, /Did you mean BERTH_ADMIN_TOKEN\?/],
  [{ BERTH_SPARES: "33" }, /BERTH_SPARES must be at most 32/],
  [{ REDIS_URL: "localhost:6379" }, /REDIS_URL must look like redis:/],
])("the variable %o is refused", async (env, message) => {
  expect(await list([], env)).toMatchObject(refusal(2, message));
});

test("another program's BERTH_ variables are left alone", async () => {
  const env = { BERTH_PROMPT: "x", BERTH_HOME: "x", BERTH_TEST: "x" };
  expect(await list([], env)).toMatchObject(refusal(1, /no-server/));
});

test.each([
  ["serve --prot 80", /'--prot'\. Did you mean --port\?/],
  ["serve --port 70000", /--port must be at most 65535/],
  ["serve --admin-token x", /unknown option '--admin-token'/],
  ["repo lst", /Did you mean list\?/],
  ["exec app --thred a -- true", /Did you mean --thread\?/],
  ["exec app -- true", /Name the thread/],
  ["exec app --thread a node --version", /put -- before the command/],
  ["exec app --thread a/b -- true", /--thread "a\/b" must look like/],
  ["exec app --thread a --ref a..b -- true", /--ref "a\.\.b" must be a branch name/],
  ["exec app --thread a --timeout 2h -- true", /from 1ms to 20m/],
  ["exec app --thread a --env 1=2 -- true", /--env must look like NAME=value/],
])("`berth %s` is a usage error", async (line, message) => {
  expect(await run(line.split(" "), { env: newUser() })).toMatchObject(refusal(2, message));
});

test("--json makes even a usage error a document", async () => {
  const result = await run(["--json", "repo", "status"], { env: newUser() });
  expect(result.json()).toEqual({ code: "usage", error: expect.stringMatching(/^usage: missing/) });
});

test("the docs list every setting", () => {
  const page = readFileSync("docs/configuration.md", "utf8");
  const documented = Array.from(page.matchAll(/^\| `(\w+)` +\|/gm), ([, key]) => key);
  expect(documented.sort()).toEqual(Object.keys(settings.shape).sort());
});
