import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, it } from "vitest";
import { makeRepository, scratch } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";
import { busyboxSystem, ociFiles, tar } from "./image.ts";
import { goSum, secret, startRegistries } from "./registries.ts";

const home = scratch("home");
const registries = await startRegistries(home);
const berth = await useBerth({ env: { ...registries.env, BERTH_SPARES: "0" } });

it("installs Python, Cargo and Go in one repository, from the host's private registries", async () => {
  const repository = makeRepository({
    "pyproject.toml": `
      project = { name = "app", version = "1", requires-python = ">=3.9", dependencies = ["answer"] }
      dependency-groups.dev = ["pytest"]`,
    "test_app.py": "import answer\ndef test_answer(): assert answer.value == 42\n",
    "Cargo.toml": `
      package = { name = "app", version = "1.0.0", edition = "2021" }
      lib.doctest = false
      dependencies.answer = "1"`,
    "src/lib.rs": "#[test] fn it_answers() { assert_eq!(answer::VALUE, 42) }",
    "go.mod": "module app\ngo 1.19\nrequire example.test/answer v1.0.0\n",
    "go.sum": goSum,
    "main.go":
      'package main\nimport "example.test/answer"\nfunc main() { println(answer.Value) }\n',
    "main_test.go": 'package main\nimport "testing"\nfunc TestMain(m *testing.M) { main() }\n',
  });
  const lock = ["lock", "--no-cache", "--default-index", `${registries.origin}/python/simple`];
  const env = { ...process.env, ...registries.env, SSL_CERT_FILE: join(home, "authority.pem") };
  await promisify(execFile)("uv", lock, { cwd: repository.path, env });
  repository.commit({});

  const thread = await berth.attached(await berth.onboard(repository.path));
  const [pytest, cargo, go] = await Promise.all(
    ["pytest -q", "cargo test --offline", "GOPROXY=off go test -vet=off"].map(thread.sh),
  );
  expect(pytest).toContain("1 passed");
  expect(cargo).toContain("1 passed");
  expect(go).toMatch(/^42\nok/);
  expect(await thread.sh("python -c 'import answer; print(answer.value)'; git status -s")).toBe(
    "42",
  );

  const places = "/etc /.cargo ~ .git/berth/cargo .git/berth/go uv.lock Cargo.lock";
  const { stdout } = await thread.exec(`env; rg -uuul ${secret} ${places} | sed 's/^/${secret}/'`);
  expect(stdout).toContain(`GOPROXY=${registries.origin}/go`);
  expect(stdout).not.toContain(secret);
  const hidden = `${home} ${homedir()}/.cargo ${homedir()}/.rustup ${homedir()}/.bashrc`;
  expect((await thread.exec(`ls -d ${hidden}`)).stdout).toBe("");
  const write = `curl -s -w '%{http_code}' -X PUT ${registries.origin}/python/simple/answer/`;
  expect(await thread.sh(write)).toBe("401");

  expect(await thread.detach()).not.toHaveProperty("salvaged");
  expect((await berth.client.salvages({ resource: thread.resource })).salvages).toEqual([]);
});

it("installs with pip, into an environment that the snapshot holds", async () => {
  const repository = makeRepository({ "requirements.txt": "answer==1.0\r\n" });
  const thread = await berth.attached(await berth.onboard(repository.path));
  expect(
    await thread.sh("python -c 'import answer; print(answer.value)'; git status -s --ignored"),
  ).toBe("42");
});

it("keeps a thread on its image when the file is replaced, and salvages there", async () => {
  const file = join(scratch(), "image.tar");
  const save = async (release: string) =>
    writeFileSync(
      file,
      await tar(await ociFiles([{ ...busyboxSystem(), "etc/release": release }])),
    );
  await save("old");
  const resource = await berth.onboard(makeRepository().path, { rootFileSystem: file });
  const thread = await berth.attached(resource);
  await thread.sh("git commit -q --allow-empty -m Mine; echo work > notes.txt");

  await save("new");
  await berth.client.refresh({ resource });
  await berth.settled(resource);
  expect(await (await berth.attached(resource)).sh("cat /etc/release")).toBe("new");
  await berth.call("/debug", { op: "stop-container", resource });
  expect(await thread.sh("cat /etc/release")).toBe("old");

  expect(await thread.detach()).toMatchObject({
    leftBehind: { uncommittedChanges: 1, unpushedCommits: 1 },
  });
});
