import { afterAll, expect, onTestFinished, test } from "vitest";
import { Berth } from "#berth/http/sdk/index";
import { tokens } from "../support/berth.ts";
import { openBrowser } from "../support/browser.ts";
import { startGitea } from "../support/gitea.ts";
import { makeRepository, manifest } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const total = (formula: string) => `export const total = (price, count) => ${formula};\n`;

const shop = makeRepository({
  ".gitignore": "node_modules\n",
  "package.json": manifest({
    type: "module",
    scripts: { dev: "vite", test: "node total.test.js" },
    devDependencies: { vite: "8.4.6" },
  }),
  "index.html": `<h1></h1><script type="module">
    import { total } from "/total.js";
    document.querySelector("h1").textContent = "Total: " + total(7, 6);
  </script>`,
  "total.js": total("0"),
  "total.test.js": `import assert from "node:assert";
    import { total } from "./total.js";
    assert.equal(total(7, 6), 42);`,
});
shop.commitOn("theirs", { "theirs.txt": "Somebody else's work.\n" });

const gitea = await startGitea();
afterAll(() => gitea.stop());
const token = await gitea.token("write:repository");
const url = `${gitea.url}/acme/shop.git`;
const forge = url.replace("//", `//acme:${token}@`);
await gitea.api("POST", "/user/repos", { name: "shop", private: true, default_branch: "main" });
shop.git("push", "--quiet", forge, "main", "theirs");

const server = await useBerth({
  env: { BERTH_SPARES: "0", BERTH_GITEA_URL: gitea.url, BERTH_GITEA_TOKEN: token },
});
await server.onboard(url, { resource: "repo:acme/shop" });

test("a thread edits, previews, forks three ways, tests each, and pushes the one that passes", async () => {
  const berth = new Berth({ url: server.url, token: tokens.operator, onNotice() {} });
  const author = { name: "Ada", email: "ada@example.com" };
  await using ws = await berth.attach("acme/shop", { thread: "job:42", ref: "main", author });

  await ws.files.write("total.js", total("price"));
  await ws.files.write("NOTES.md", "The total ignores the count.\n");
  const dev = await ws.spawn("npm run dev");
  await dev.waitFor(/Local/);
  const { page, close } = await openBrowser();
  onTestFinished(close);
  await page.goto((await ws.preview(5173)).link);
  await page.getByText("Total: 7").waitFor();

  const formulas = ["price + count", "price * count", "price - count"];
  await using forks = await ws.fork(formulas.length);
  const exitCodes = await Promise.all(
    forks.map(async (fork, index) => {
      await fork.files.write("total.js", total(formulas[index]));
      return (await fork.exec("npm test")).exitCode;
    }),
  );
  expect(exitCodes).toEqual([1, 0, 1]);
  await page.reload();
  await page.getByText("Total: 7").waitFor();

  const winner = forks[1];
  const pushed = await winner.exec(
    'git switch -c fix-total && git add -A && git commit -m "Count the items" && git push -u origin fix-total',
  );
  expect(pushed.exitCode, pushed.stderr).toBe(0);
  shop.git("fetch", "--quiet", forge, "fix-total");
  expect(shop.git("show", "--format=%an: %s", "--name-only", "FETCH_HEAD")).toBe(
    "Ada: Count the items\n\nNOTES.md\ntotal.js",
  );

  const before = shop.git("ls-remote", forge);
  await using reader = await berth.attach("acme/shop", { readonly: true });
  const commit = "git commit -q --allow-empty -m More";
  const forbidden = [
    [winner, "git push origin HEAD:main", /default branch/],
    [winner, "git push --force origin HEAD:theirs", /theirs/],
    [forks[0], `${commit}; git push --force origin HEAD:fix-total`, /fix-total/],
    [winner, "git push origin :fix-total", /delet/],
    [winner, "git tag v1; git push origin v1", /tag/],
    [winner, `git push ${gitea.url}/acme/other.git HEAD`, /another repository/],
    [reader, `${commit}; git push origin HEAD:refs/heads/new`, /read-only/],
  ];
  for (const [thread, command, reason] of forbidden) {
    const { exitCode, stderr } = await thread.exec(command);
    expect(exitCode, command).not.toBe(0);
    expect(stderr.slice(stderr.search(/\(Berth: |remote: /)), command).toMatch(reason);
  }
  expect(shop.git("ls-remote", forge)).toBe(before);
});
