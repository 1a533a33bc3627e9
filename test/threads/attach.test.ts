import { describe, expect, test } from "vitest";
import { until } from "../support/berth.ts";
import { makeRepository, manifest } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth();
const repo = makeRepository({ "README.md": "hello\n", ".gitignore": "out/\n.env\n" });
repo.git("tag", "--annotate", "--message=First", "v1.0.0");
const featureSha = repo.commitOn("feature", { "feature.txt": "one\n" });
const resource = await berth.onboard(repo.path, {
  commands: { build: "mkdir out && pwd > out/built-at" },
});

// A boot is most of a test's cost, so tests that only need some attached thread share these.
const onMain = berth.thread(resource);
const onFeature = berth.thread(resource);

describe("a first attach", () => {
  test("gives a clean, built checkout with its history and tags", async () => {
    const thread = onMain;
    expect(await thread.attach()).toMatchObject({
      workspace: "/workspace",
      ref: "main",
      sha: repo.sha,
      built: true,
      reconciled: false,
      deps: "none",
    });
    expect(await thread.sh("cat out/built-at; git describe; git status --short --branch")).toBe(
      "/workspace\nv1.0.0\n## main...origin/main",
    );
  });

  test("needs a ref, and names the default", async () => {
    expect(await berth.call("/attach", berth.thread(resource).call)).toMatchObject({
      status: 409,
      body: { needs: "ref", defaultRef: "main" },
    });
  });

  test("at another commit has the snapshot's build output, and says so", async () => {
    const thread = onFeature;
    const attached = await thread.attach({ refHint: "feature" });
    expect(attached).toMatchObject({ ref: "feature", sha: featureSha, built: false });
    expect(await thread.sh("cat feature.txt out/built-at; git status --short --branch")).toBe(
      "one\n/workspace\n## feature...origin/feature",
    );
  });

  test.each(["new", "fix/ü'$(id)\"", "README.md", "v1.0.0", "@"])(
    "fetches the branch %s, which the mirror lacks",
    async (ref) => {
      const sha = repo.git("commit-tree", "-p", "main", "-m", ref, "main^{tree}");
      repo.git("update-ref", `refs/heads/${ref}`, sha);
      const thread = berth.thread(resource);
      expect(await thread.attach({ refHint: ref })).toMatchObject({ ref, sha });
      expect(await thread.sh("git symbolic-ref HEAD; git rev-parse HEAD; git status -s")).toBe(
        `refs/heads/${ref}\n${sha}`,
      );
    },
  );

  test("gives threads that arrive at once one workspace each, however often they ask", async () => {
    const threads = [1, 2, 3].map(() => berth.thread(resource));
    const calls = [...threads, ...Array(4).fill(threads[0])];
    const answers = await Promise.all(calls.map((thread) => thread.attach()));
    const made = calls.filter((_, index) => answers[index].recreated);
    expect(made.map(({ threadKey }) => threadKey).sort()).toEqual(
      threads.map(({ threadKey }) => threadKey).sort(),
    );
    await Promise.all(threads.map((thread) => thread.sh(`echo ${thread.threadKey} >> mine`)));
    for (const thread of threads) expect(await thread.sh("cat mine")).toBe(thread.threadKey);
  });

  test("is followed by a new spare", async () => {
    await expect.poll(() => berth.client.status({ resource })).toMatchObject({ spares: 1 });
  });
});

describe("attaching again", () => {
  test("keeps the ref, the workspace and its work", async () => {
    const thread = onFeature;
    await thread.attach({ refHint: "feature" });
    await thread.write("note", "mine");
    for (const request of [{}, { refHint: "main", refByDefault: true }, { reuse: true }]) {
      expect(await thread.attach(request)).toMatchObject({ ref: "feature", recreated: false });
    }
    expect(await thread.sh("cat note")).toBe("mine");
  });

  test("brings a clean workspace to the tip, and leaves one with work where it is", async () => {
    const from = repo.commitOn("moving", { version: "1" });
    const [clean, edited, committed] = [1, 2, 3].map(() => berth.thread(resource));
    for (const thread of [clean, edited, committed]) await thread.attach({ refHint: "moving" });
    await clean.write(".env", "secret");
    await edited.write("README.md", "edited");
    await committed.sh("git commit --quiet --allow-empty --message=Mine");
    const sha = repo.commitOn("moving", { version: "2" });

    expect(await clean.attach({ sha })).toMatchObject({ sha, recreated: false });
    expect(await clean.sh("cat version .env")).toBe("2secret");
    expect(await edited.attach({})).toMatchObject({ sha: from });
    expect(await edited.sh("cat version README.md")).toBe("1edited");
    expect(await committed.attach({})).toMatchObject({ sha: from });
    expect(await committed.sh("git log -1 --format=%s")).toBe("Mine");
  });

  test.each([{ refHint: "feature" }, { readonly: true }, { runId: "second" }])(
    "with %o starts clean, after salvage",
    async (request) => {
      const thread = onMain;
      const note = JSON.stringify(request);
      await thread.attach();
      await thread.write("note", note);
      const { recreated, salvaged } = await thread.attach(request);
      expect(recreated).toBe(true);
      expect(await thread.sh("git status --short")).toBe("");
      await thread.attach({ restore: salvaged });
      expect(await thread.sh("cat note")).toBe(note);
    },
  );

  test("still reaches a workspace whose branch was deleted", async () => {
    repo.commitOn("doomed", {});
    const thread = berth.thread(resource);
    await thread.attach({ refHint: "doomed" });
    repo.git("branch", "-D", "doomed");
    await expect(berth.thread(resource).attach({ refHint: "nowhere" })).rejects.toThrow("nowhere");
    expect(await thread.attach({})).toMatchObject({ ref: "doomed", recreated: false });
  });
});

describe("a refused attach", () => {
  test.each([
    [{ refHint: "nowhere" }, 400, { code: "unknown-ref" }],
    [{ refHint: "main", sha: "0".repeat(40) }, 409, { code: "stale-tip" }],
    [{ refHint: "feature", reuse: true }, 409, { needs: "recreate" }],
    [{ restore: "0123456789abcdef", reuse: true }, 400, { code: "bad-request" }],
    [{ restore: "0123456789abcdef" }, 400, { code: "unknown-salvage" }],
  ])("(%o) leaves the workspace as it was", async (request, status, body) => {
    const thread = onMain;
    await thread.attach();
    await thread.write("note", "mine");
    expect(await berth.call("/attach", { ...thread.call, ...request })).toMatchObject({
      status,
      body,
    });
    expect(await thread.sh("cat note")).toBe("mine");
  });
});

test("every call with a lower fence than the thread has seen is refused", async () => {
  const thread = onFeature;
  await thread.attach({ refHint: "feature", fence: 1 });
  await thread.exec("true", { fence: 3 });
  for (const path of ["/attach", "/exec", "/read", "/write", "/detach"]) {
    const body = { ...thread.call, fence: 2, command: "true", path: "a", content: "" };
    expect(await berth.call(path, body)).toMatchObject({
      status: 409,
      body: { code: "stale-fence" },
    });
  }
});

test("a fence counts even if its call fails", async () => {
  const thread = berth.thread(resource);
  await expect(thread.attach({ refHint: "nowhere", fence: 9 })).rejects.toThrow("nowhere");
  await expect(thread.attach({ refHint: "main", fence: 2 })).rejects.toThrow("fence 9");
});

test("a workspace that Berth alone moved holds no work", async () => {
  repo.commitOn("quiet", {});
  const thread = berth.thread(resource);
  await thread.attach({ refHint: "quiet" });
  await thread.attach({ sha: repo.commitOn("quiet", { more: "" }) });
  expect(await thread.detach()).toEqual({ released: true });
});

test("detach waits for no command: it refuses, or with force ends it", async () => {
  const thread = onMain;
  await thread.attach();
  const running = thread.exec("echo early > note; touch began; sleep 60").catch((error) => error);
  await until(() => thread.read("began").catch(() => false));
  expect(await thread.detach()).toMatchObject({
    released: false,
    reason: expect.stringMatching(/^workspace-busy/),
  });
  expect(await thread.sh("cat note")).toBe("early");

  const { released, salvaged } = await thread.detach({ force: true });
  expect(released).toBe(true);
  expect((await running).exitCode).not.toBe(0);
  expect((await berth.client.threads({ resource })).threads).toContainEqual(
    expect.objectContaining({ threadKey: thread.threadKey, state: "detached", salvaged }),
  );
});

test("a forced detach ends an attach's install", async () => {
  repo.commitOn("slow", {
    "package.json": manifest({
      dependencies: { part: "file:part" },
      scripts: { preinstall: "sleep 600" },
    }),
    "part/package.json": manifest({ name: "part" }),
  });
  const thread = berth.thread(resource);
  const attaching = thread.attach({ refHint: "slow" }).catch(({ code }) => code);
  const id = `${resource} ${thread.threadKey}`;
  await berth.client.wait({ machine: "binding", id, state: "creating.installing" });
  await thread.detach({ force: true });
  expect(await attaching).toBe("attach-interrupted");
});
