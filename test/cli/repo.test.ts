import { cpSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { until } from "../support/berth.ts";
import { makeRepository, scratch } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";
import { refusal, run, start } from "./shell.ts";

const forge = scratch("forge");
const server = await useBerth({ env: { BERTH_SPARES: "0", BERTH_GITHUB_URL: `file://${forge}` } });

const repo = (args, cwd?) => run(["repo", ...args], { env: server.env, cwd });
const resolved = async (text, cwd?) =>
  (await repo(["status", text, "--json"], cwd)).json().resource;
const listed = async () =>
  (await server.client.residents()).residents.map(({ resource }) => resource);

function repositoryAt(path) {
  cpSync(makeRepository().path, path, { recursive: true });
  return path;
}

test("onboarding shows each step and its output, then the result", async () => {
  const source = makeRepository();
  const sha = source.commitOn("next", { "next.txt": "" });
  const steps = [
    "--install",
    "printf 'fetch\\033]0;title\\007ed\\n'",
    "--build",
    "printf '1%%\\r50%%\\rmade\\r\\n'",
    "--test",
    "true",
  ];
  const { exitCode, stdout, stderr } = await repo([
    "onboard",
    source.path,
    "--name",
    "steps",
    "--ref",
    "next",
    ...steps,
  ]);
  expect(stderr).toMatch(
    /==> clone\n[\s\S]*==> install: printf.*\nfetched\n==> build: printf.*\nmade\n==> warm/,
  );
  expect(stdout).toContain(`repo:local/steps is warm at next (${sha.slice(0, 10)})`);
  expect(exitCode).toBe(0);

  expect((await repo(["list"])).stdout).toMatch(/^repo:local\/steps +warm +1 +next /m);
  expect((await repo(["status", "steps"])).stdout).toMatch(/^test +true$/m);
  expect((await repo(["offboard", "steps", "--dry-run"])).stdout).toMatch(/would remove +mirror/);
  expect(await listed()).toContain("repo:local/steps");
  expect((await repo(["offboard", "steps"])).stdout).toMatch(/removed +mirror/);
  expect(await listed()).not.toContain("repo:local/steps");
});

describe("a repository's name", () => {
  test("is its folder's, however the path is written", async () => {
    const path = repositoryAt(join(scratch(), "My App"));
    const link = join(scratch(), "link");
    symlinkSync(path, link);
    await repo(["onboard", "."], path);
    for (const text of [
      `${path}/`,
      `${path}/.git`,
      "My App",
      link,
      "my-app",
      "repo:Local/My-App",
    ]) {
      expect(await resolved(text, dirname(path)), text).toBe("repo:local/my-app");
    }
  });

  test("never lets one path stand for another", async () => {
    const [first, second] = [scratch(), scratch()].map((folder) =>
      repositoryAt(join(folder, "twin")),
    );
    await repo(["onboard", first]);
    expect(await repo(["onboard", second])).toMatchObject(refusal(1, /name-taken: .*--name/));
    for (const text of [second, "twin"]) {
      expect(await repo(["offboard", text], dirname(second))).toMatchObject(
        refusal(1, /not-onboarded/),
      );
    }
    await repo(["onboard", second, "--name", "team/twin"]);
    expect(await resolved(second)).toBe("repo:team/twin");
    expect(await resolved(first)).toBe("repo:local/twin");
    expect(await repo(["status", "twin"])).toMatchObject(refusal(1, /ambiguous-repository/));
  });

  test("can differ from its slug", async () => {
    repositoryAt(join(forge, "acme/slug.git"));
    await repo(["onboard", "acme/slug", "--name", "other"]);
    expect(await resolved("acme/slug")).toBe("repo:acme/other");
    expect((await repo(["onboard", "acme/slug"])).stdout).toContain("repo:acme/slug is warm");
    expect(await resolved("acme/slug")).toBe("repo:acme/slug");
  });
});

test.each([
  ["a missing slug", () => ["acme/missing"], /acme\/missing/],
  ["an empty repository", () => [makeRepository(null).path], /is empty/],
  ["an unknown branch", () => [makeRepository().path, "--ref", "nope"], /"nope"/],
  [
    "a failing install",
    () => [makeRepository().path, "--install", "echo o$((1))ut; echo e$((2))rr >&2; exit 3"],
    /install[\s\S]*o1ut[\s\S]*e2rr/,
  ],
])("%s is refused, and leaves no record", async (_, args, reason) => {
  const before = await listed();
  const result = await repo(["onboard", ...args(), "--json"]);
  expect(result).toMatchObject(refusal(1, /onboarding-failed/));
  expect(result.json().reason).toMatch(reason);
  expect(await listed()).toEqual(before);
});

test("an install that was refused a host says how to onboard with it", async () => {
  const install = "curl -s https://denied.test/";
  const { stderr } = await repo(["onboard", makeRepository().path, "--install", install]);
  expect(stderr).toContain("onboard again with --allow-host denied.test\n");
});

test("a path that does not exist is refused", async () => {
  const result = await repo(["onboard", "./missing"], scratch());
  expect(result).toMatchObject(refusal(1, /repository-not-found: .*\/missing /));
  expect(await listed()).not.toContain("repo:local/missing");
});

test("a URL with a password is refused without repeating it", async () => {
  const result = await repo(["onboard", "https://me:hunter2@forge.invalid/acme/app"]);
  expect(result).toMatchObject(refusal(2, /must not hold a credential/));
  expect(result.stderr).not.toContain("hunter2");
});

test("onboarding goes on without its watcher", async () => {
  const slowly = (name) => [
    "onboard",
    makeRepository().path,
    "--name",
    name,
    "--install",
    "sleep 1",
  ];
  expect((await repo([...slowly("unwatched"), "--no-wait", "--json"])).json().state).toBe(
    "onboarding",
  );

  const watcher = start(["repo", ...slowly("left")], { env: server.env });
  await until(() => watcher.output().stderr.includes("==> install"));
  watcher.child.kill("SIGINT");
  expect(await watcher.done).toMatchObject(refusal(130, /Onboarding goes on/));
  for (const name of ["unwatched", "left"]) {
    expect(await server.settled(`repo:local/${name}`)).toMatchObject({ state: "warm" });
  }
});

test("a table shows control characters, and does not obey them", async () => {
  await server.onboard(repositoryAt(join(scratch(), "a\u001b[2J\b\u202e\nb")), {
    resource: "repo:odd/name",
  });
  expect((await repo(["list"])).stdout).toMatch(/^repo:odd\/name .*\/a\uFFFD\uFFFD b$/m);
});
