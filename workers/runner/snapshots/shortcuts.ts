import type { Tip } from "../../../machines/repository.ts";
import type { Build } from "../../../machines/snapshot-build.ts";
import { git } from "../../../storage/git.ts";
import type { Mirror } from "../../../storage/mirror.ts";
import { type ChangedPaths, changedPaths } from "../../../storage/trees/changed-paths.ts";
import { entryAt } from "../../../storage/trees/guest-tree.ts";
import type { Checkout } from "../checkout.ts";
import { placedNotes } from "../in-guest/placed.ts";
import { writePaths } from "./guest-lists.ts";
import * as scripts from "./scripts.ts";
import { amongSources, type Facts, ofKind, type Trees } from "./trees.ts";

// What lets a refresh cost as much as its change, and not as much as its repository.

/** Each snapshot repeats the way from its base. Past these, a new base is cheaper in the long run. */
const maxCommits = 500;
const maxChangedFiles = (files: number): number => Math.max(200, files / 100);

/** With more places to look at, git is quicker to look at every file. */
const maxPaths = 200;
const maxListCharacters = 32_000;

/** Whether a base is a close ancestor of the tip. What a force-push dropped must not be handed out. */
export async function isNear(base: Facts, { ref, sha }: Tip, { folder }: Mirror): Promise<boolean> {
  if (base.ref !== ref) return false;
  try {
    const [counts, changed] = await Promise.all([
      git(folder, ["rev-list", "--count", "--left-right", `${base.sha}...${sha}`]),
      git(folder, ["diff-tree", "-r", "-z", "--name-only", base.sha, sha]),
    ]);
    const [dropped, added = 0] = counts.split("\t").map(Number);
    // They decide the content of files that git would leave alone.
    if (/(^|[\0/])\.gitattributes\0/.test(changed)) return false;
    const changedFiles = changed.split("\0").length - 1;
    return dropped === 0 && added <= maxCommits && changedFiles <= maxChangedFiles(base.files ?? 0);
  } catch {
    // A mirror that was cloned anew may lack the base's commit.
    return false;
  }
}

/** Brings a checkout that sits on a near base to the tip. `upper` is where its writes go. */
export async function moveFromBase(
  checkout: Checkout,
  mirror: Mirror,
  { base, from, upper }: { base: string; from: string; upper: string },
  tip: Tip,
): Promise<void> {
  const [changes] = await Promise.all([
    mirror.read(["diff-tree", "-r", "-z", from, tip.sha], { encoding: "latin1" }),
    checkout.receiveWithTags(tip, [from]),
  ]);
  if (from === tip.sha) return;
  // Submodules and LFS files.
  if (entryAt(base, placedNotes) || /[: ]160000 |\0\.gitmodules\0/.test(changes)) {
    await checkout.switchTo(tip);
  } else {
    const env = { FROM: from, SHA: tip.sha, REF: tip.ref };
    await checkout.run("checkout", "moving on", scripts.stepForward, env);
  }

  // They were all written in one second, so git could not tell two of one size apart.
  const bySize = new Map<number, string[]>();
  for (const path of changes.split("\0").filter((_, index) => index % 2 === 1)) {
    const entry = entryAt(upper, path);
    if (entry?.isFile()) bySize.set(entry.size, [...(bySize.get(entry.size) ?? []), path]);
  }
  const twins = [...bySize.values()].filter((paths) => paths.length > 1).flat();
  if (twins.length === 0) return;
  await writePaths(checkout.sandbox, scripts.twinsFile, twins);
  await checkout.run("checkout", "spreading times", scripts.spreadTwins);
}

/** Notes what the install and the build left in a checkout, which is nobody's work. */
export async function recordBuilt(checkout: Checkout, places: ChangedPaths | null): Promise<void> {
  if (places && !JSON.stringify(places).includes("\\n")) {
    const env = { PATHS: places.paths.join("\n"), WITNESSES: places.witnesses.join("\n") };
    const answer = await checkout.run(
      "warm",
      "noting its folders",
      scripts.recordFolders,
      env,
      true,
    );
    if (answer === "done\n") return;
  }
  await checkout.inGuest("recordBuilt", places);
}

/** The only places where a build's checkout can differ from its commit; null for anywhere. */
export async function whereBuilt(
  trees: Trees,
  { repository: { resource }, lowers }: Build,
  upper: string,
  sinceMs: number,
): Promise<ChangedPaths | null> {
  const base = trees.path(resource, String(lowers.at(-1)));
  if ([upper, base].some((tree) => entryAt(tree, placedNotes))) return null;
  const { paths, witnesses } = await changedPaths(upper, base, sinceMs);
  const roots = amongSources(trees.facts(resource, ofKind("dependencies", lowers))?.roots);
  const installed = roots.map((root) => Buffer.from(root, "latin1").toString());
  const places = { paths: [...paths, ...installed], witnesses };
  const list = JSON.stringify(places);
  // A name that is not UTF-8 cannot be passed to git.
  const canBeNamed = list.length <= maxListCharacters && !list.includes("\uFFFD");
  return canBeNamed && places.paths.length <= maxPaths ? places : null;
}
