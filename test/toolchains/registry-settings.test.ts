import { execFileSync } from "node:child_process";
import { afterAll, expect, it } from "vitest";
import { readEcosystems } from "#berth/sandbox/egress/ecosystems/index";
import { Sources } from "#berth/sandbox/egress/sources";
import { findHostPrograms } from "#berth/sandbox/roots/host-programs";
import { makeRepository, removeScratch } from "../support/repository.ts";
import { toolPath } from "./tools.ts";

afterAll(removeScratch);

function hostWith(files, variables = {}, fetchText = async () => "") {
  const home = makeRepository(null);
  home.write(files);
  const ecosystems = readEcosystems({ HOME: home.path, ...variables }, {});
  const sources = new Sources(ecosystems, fetchText);
  return {
    sources,
    guest: Object.assign({}, ...ecosystems.flatMap(({ files, env }) => [files, env])),
    lends: (url: string) => sources.authorization(new URL(url)),
  };
}

const basic = (login: string) => `Basic ${btoa(login)}`;

it("reads pip's settings as pip does, and lends each login to its own index only", () => {
  const pipConf = `[global]
index_url: https://me:se%40cret@one.test/api/pypi/simple/
extra-index-url =
    # The team's
    https://two.test/simple
    http://three.test/simple
timeout = 3`;
  const { guest, lends } = hostWith({
    ".config/pip/pip.conf": `\uFEFF${pipConf.replaceAll("\n", "\r\n")}`,
    ".netrc": "machine two.test\n  login you\n  password secret\ndefault login all password secret",
  });
  expect(guest["/etc/pip.conf"]).toContain("index-url = https://one.test/api/pypi/simple/\n");
  expect(guest["/etc/pip.conf"]).toContain("= https://two.test/simple http://three.test/simple\n");
  expect(guest["/etc/pip.conf"]).toContain("trusted-host = three.test\n");
  expect(guest["/etc/uv/uv.toml"]).toContain(
    'url = "https://one.test/api/pypi/simple/"\ndefault = true',
  );
  expect(JSON.stringify(guest)).not.toContain("cret");
  expect(lends("https://one.test/api/pypi/files/a.whl")).toBe(basic("me:se@cret"));
  expect(lends("https://two.test/simple/a/")).toBe(basic("you:secret"));
  const others = [
    "https://one.test/api/user",
    "https://one.test/api/pypi/..%2fuser",
    "http://two.test/simple/a/",
    "http://three.test/simple/a/",
  ];
  expect(others.filter(lends)).toEqual([]);
});

it("reads uv's indexes, and gives pip those that are not for single packages", () => {
  const { guest, lends } = hostWith(
    {
      ".config/uv/uv.toml":
        '[[index]]\nname = "my-gpu"\nurl = "https://gpu.test/simple"\nexplicit = true',
    },
    {
      UV_DEFAULT_INDEX: "https://main.test/simple",
      UV_INDEX_MY_GPU_USERNAME: "me",
      UV_INDEX_MY_GPU_PASSWORD: "secret",
    },
  );
  expect(guest["/etc/uv/uv.toml"]).toMatch(/main\.test.*gpu\.test.*explicit = true/s);
  expect(guest["/etc/pip.conf"]).toMatch(
    /^\[global\]\nindex-url = https:\/\/main.test\/simple\ncert/,
  );
  expect(lends("https://gpu.test/simple/a/")).toBe(basic("me:secret"));
});

it("names a broken settings file without quoting it", () => {
  expect(() => hostWith({ ".cargo/credentials.toml": "\ntoken = secret" })).toThrow(
    /credentials.toml is not valid TOML at line 2. Fix it.$/,
  );
});

it.each([
  ["https://files.test/{crate}/{version}", ["files.test:443"]],
  ["http://10.0.0.1/", []],
])("follows a crate registry whose downloads are at %s, without the token", async (dl, hosts) => {
  const variables = {
    CARGO_REGISTRIES_OWN_INDEX: "sparse+https://own.test/",
    CARGO_REGISTRIES_OWN_TOKEN: "secret",
  };
  const { sources, lends } = hostWith({}, variables, async () => JSON.stringify({ dl }));
  await sources.consider({ host: "own.test", port: 443 }, true);
  expect(sources.downloadHosts).toEqual(hosts);
  expect(lends("https://own.test/config.json")).toBe("secret");
  expect(lends("https://files.test/a/1")).toBeUndefined();
});

it("learns the public registries from the tools themselves", async () => {
  const env = { ...process.env, PATH: toolPath };
  const programs = await findHostPrograms(env);
  const defaults = (tools, index: number) =>
    readEcosystems({ HOME: "/nonexistent", PIP_CONFIG_FILE: "/dev/null" }, tools)
      [index].defaults(async () => '<a href="https://files.test/a.whl">')
      .then((sources) => sources.map(({ url }) => url));
  const [index, files] = await defaults(programs, 0);
  expect(execFileSync("uv", ["pip", "install", "--help"], { env }).toString()).toContain(index);
  expect(files).toMatch(/^https:\/\/files\./);
  expect(await defaults({ uv: programs.uv }, 0)).toEqual([index, "https://files.test"]);
  expect(await defaults(programs, 1)).toEqual([
    expect.stringMatching(/^https:\/\/index\.\w+\.\w+\/$/),
  ]);
});
