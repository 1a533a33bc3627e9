/** A commit's name says all there is to know of it: its number, its lockfile, and whether it builds. */
export const isBroken = (sha) => sha.endsWith("-broken");

export function recipeAt({ edition }, sha) {
  const commands = { install: "install", build: "build" };
  return { lockfileHash: `${sha.split("-")[1]}-${edition}`, commands, tool: null };
}

/** One repository at the forge. */
export class Origin {
  branches = new Map();
  /** The tips at which pull requests were merged. */
  merged = new Set();
  #commits = 0;
  #random;

  constructor(random) {
    this.#random = random;
    this.push("main");
    this.push("topic");
  }

  push(ref, { isBroken = false } = {}) {
    const lockfile = this.#random.pick(["lock1", "lock1", "lock2"]);
    this.branches.set(ref, `c${++this.#commits}-${lockfile}${isBroken ? "-broken" : ""}`);
  }

  pullRequests(ref) {
    const headSha = this.branches.get(ref);
    return this.merged.has(headSha) ? [{ state: "merged", headSha }] : [];
  }
}
