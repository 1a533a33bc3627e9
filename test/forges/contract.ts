import { expect, test } from "vitest";
import { git } from "#berth/storage/git";
import { openForges } from "#berth/workers/forge/index";
import { scratch } from "../support/repository.ts";

export const open = (settings = {}) =>
  openForges({ data: scratch("data"), githubUrl: "file:///nowhere", ...settings });

/** The branches, as the host's git reads them with Berth's credentials. */
export async function lsRemote(forges, url: string, env = {}) {
  const options = { env: { ...(await forges.gitEnvironment(url)), ...env } };
  return git(scratch(), ["ls-remote", "--heads", url], options);
}

/** One private repository on a forge, and what people do there. */
interface Subject {
  url: string;
  /** Settings with a credential that reads it, and with one that the forge does not know. */
  settings: object;
  wrongSettings: object;
  /** Makes a branch with one commit, and returns that commit. */
  branch(name: string): Promise<string>;
  openPull(branch: string): Promise<number>;
  /** A fork in the same forge proposes its own branch of that name. */
  openPullFromFork(branch: string): Promise<void>;
  close(number: number): Promise<void>;
  mergeAndDeleteBranch(number: number): Promise<void>;
}

/** What Berth needs of every forge. */
export function forgeContract(subject: Subject) {
  const { url } = subject;

  test("a private repository is read with its credential, and only with it", async () => {
    const forges = await open(subject.settings);
    await forges.checkAccess(url);
    expect(await lsRemote(forges, url)).toContain("refs/heads/main");
    await expect(lsRemote(await open(), url)).rejects.toThrow("could not read Username");
    await expect(forges.checkAccess(url.replace(".git", "-typo"))).rejects.toThrow(/-typo.* name/);
  });

  test("a wrong credential is refused, and is not taken for a lack of pull requests", async () => {
    const forges = await open(subject.wrongSettings);
    const refusal = { code: "forge-refused", message: expect.stringContaining("401") };
    await expect(forges.checkAccess(url)).rejects.toMatchObject(refusal);
    await expect(forges.pullRequests(url, "main")).rejects.toMatchObject(refusal);
  });

  test("a branch's own pull requests are listed over pages, also once it is deleted", async () => {
    const forges = await open(subject.settings);
    const branch = "fix/a+b&c=ü";
    const headSha = await subject.branch(branch);
    const pull = (number, state) => ({
      number,
      state,
      headSha,
      url: expect.stringMatching(`/${number}$`),
    });
    expect(await forges.pullRequests(url, branch)).toEqual([]);

    const closed = [];
    for (let count = 0; count < 2; count++) {
      const number = await subject.openPull(branch);
      await subject.close(number);
      closed.unshift(pull(number, "closed"));
    }
    await subject.openPullFromFork(branch);
    const last = await subject.openPull(branch);
    expect(await forges.pullRequests(url, branch)).toEqual([pull(last, "open"), ...closed]);
    expect(await forges.pullRequests(url, "fix")).toEqual([]);

    await subject.mergeAndDeleteBranch(last);
    const overSsh = `git@127.0.0.1:${new URL(url).pathname.slice(1)}`;
    expect(await forges.pullRequests(overSsh, branch)).toEqual([pull(last, "merged"), ...closed]);
  });
}
