import { spawnSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ref } from "#berth/http/contract/fields";
import { operations } from "#berth/http/contract/operations";
import { tokens } from "../support/berth.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth();
const thread = { resource: "repo:acme/shop", threadKey: "job:1" };

describe("bearers", () => {
  const scopes = {
    admin: [
      "onboard",
      "record",
      "reconfigure",
      "allow",
      "refresh",
      "rebuild",
      "reset",
      "progress",
      "offboard",
      "retry",
      "discard",
      "backup",
    ],
    operator: [
      "status",
      "attach",
      "exportSalvage",
      "preview",
      "op",
      "opStream",
      "detach",
      "runDeadline",
      "checkpoint",
      "checkpoints",
      "rollback",
      "removeCheckpoint",
      "fork",
      "exec",
      "execStream",
      ...["start", "logs", "stdin", "resize", "processes", "hardStop"],
      "kill",
      "read",
      "write",
      ...["listFiles", "statFile", "makeFolder", "moveFile", "removeFile", "watchFiles"],
      ...["download", "downloadFolder", "upload", "uploadFolder", "diff", "changes"],
      "send",
      "wait",
    ],
    read: [
      "residents",
      "debug",
      "threads",
      "salvages",
      "metrics",
      "actor",
      "actors",
      "events",
      "failures",
    ],
  };
  const guarded = Object.entries(scopes).flatMap(([scope, names]) =>
    names.map((name) => [name, scope]),
  );

  test("guard every call but /healthz", async () => {
    expect(["healthz", ...guarded.map(([name]) => name)].sort()).toEqual(
      Object.keys(operations).sort(),
    );
    expect(await berth.call("/healthz", undefined, null)).toMatchObject({
      status: 200,
      body: { ok: true, build: { commit: expect.any(String) } },
    });
  });

  test.each(guarded)("%s takes the admin's and the %s token", async (name, scope) => {
    const { path, method } = operations[name];
    const statusWith = async (token) =>
      (await berth.call(path, method === "POST" ? {} : undefined, token)).status;
    for (const token of [null, "", "wrong", `${tokens.admin}x`])
      expect(await statusWith(token)).toBe(401);
    for (const [held, token] of Object.entries(tokens)) {
      expect(held === scope || held === "admin" ? [200, 400] : [403]).toContain(
        await statusWith(token),
      );
    }
  });

  test("are asked for before a path is looked up", async () => {
    expect((await berth.call("/nowhere", undefined, null)).status).toBe(401);
    expect((await berth.call("/openapi.json", undefined, null)).status).toBe(401);
    expect((await berth.call("/nowhere")).status).toBe(404);
    expect((await berth.call("/attach")).status).toBe(405);
  });
});

describe("bad input", () => {
  test.each([
    ["/attach", '{"resource":', "bad-json"],
    ["/attach", "", "bad-json"],
    ["/attach", "[]", "The body"],
    ["/attach", "[".repeat(100_000) + "]".repeat(100_000), "The body"],
    ["/attach", { ...thread, threadKey: "../etc" }, "threadKey must look like"],
    ["/attach", { ...thread, resource: "repo:../x" }, "resource must look like"],
    ["/attach", { ...thread, refHint: "--upload-pack=x" }, "refHint must be a branch"],
    ["/exec", { ...thread, command: "x".repeat(64_001) }, "command"],
    ["/exec", { ...thread, command: "a\0b" }, "NUL"],
    ["/exec", { ...thread, command: "true", timeoutMs: 21 * 60_000 }, "timeoutMs"],
    ["/exec", { ...thread, command: "true", env: { "A=B": "" } }, "env.A=B must be a name"],
    ["/write", { ...thread, path: "a", content: "abcde", encoding: "base64" }, "must be base64"],
    ["/onboard", { resource: "repo:a/b", url: "ext::sh -c true" }, "url must be"],
    ["/onboard", { resource: "repo:a/b", url: "https://me:secret@127.0.0.1:1/a" }, "credential"],
    ["/offboard", { resource: "repo:a/b", dryrun: true }, "dryrun"],
  ])("%# to %s is 400, and names its cause", async (path, body, cause) => {
    const error = expect.stringContaining(cause);
    expect(await berth.call(path, body)).toMatchObject({ status: 400, body: { error } });
  });

  test("an oversized body is 413, with or without its length", async () => {
    const body = JSON.stringify({ ...thread, padding: "x".repeat(600_000) });
    expect(await berth.call("/attach", body)).toMatchObject({
      status: 413,
      body: { code: "too-large" },
    });
    const chunked = await fetch(`${berth.url}/attach`, {
      method: "POST",
      headers: { authorization: `Bearer ${tokens.admin}` },
      body: new Blob([body]).stream(),
      duplex: "half",
    });
    expect(chunked.status).toBe(413);
  });

  test("a ref is accepted exactly when git accepts it", () => {
    const pieces = [..."ab./-@{~^:?*[\\ \té", ".lock", "HEAD", "a", "b", "a", "b"];
    const name = fc.string({ unit: fc.constantFrom(...pieces), minLength: 1, maxLength: 4 });
    const gitAccepts = (text) =>
      !/^(-|HEAD$)/.test(text) &&
      spawnSync("git", ["check-ref-format", `refs/heads/${text}`]).status === 0;
    fc.assert(
      fc.property(name, (text) => ref.safeParse(text).success === gitAccepts(text)),
      { seed: 1, numRuns: 400 },
    );
  });
});

test("the OpenAPI document describes every operation", async () => {
  const { body } = await berth.call("/openapi.json", undefined, tokens.read);
  expect(Object.keys(body.paths)).toEqual([
    ...Object.values(operations).map(({ path }) => path),
    "/webhook",
  ]);
  expect(body.paths["/exec"].post.requestBody.content["application/json"].schema).toMatchObject({
    required: ["resource", "threadKey", "command"],
    properties: { command: { maxLength: 64_000 } },
  });
});
