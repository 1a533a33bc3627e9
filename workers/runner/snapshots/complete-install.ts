import type { InstallScope } from "../../../machines/install-scope/index.ts";
import { isUnder } from "../../../machines/install-scope/part.ts";
import type { Recipe } from "../../../machines/repository.ts";
import { layerPaths } from "../../../sandbox/layer.ts";
import { entryAt } from "../../../storage/trees/guest-tree.ts";
import type { Checkout } from "../checkout.ts";
import type { Host } from "../host.ts";
import { setOf } from "../recipes.ts";
import { writePaths } from "./guest-lists.ts";
import type { SetOrder } from "./install-set.ts";
import { enterSet, sideEffectFiles, uncover } from "./scripts.ts";
import { amongSources } from "./trees.ts";

/** Does what is left of a recipe's install in a checkout that sits on its set. */
export async function completeInstall(
  host: Host,
  order: SetOrder,
  checkout: Checkout,
  layer: string,
): Promise<void> {
  const { repository, recipe, tip } = order;
  const set = setOf(recipe);
  const commands: Recipe["commands"] = {};
  if (set) {
    const scope = await host.recipes.scope(repository, tip.sha);
    const covered = await coveredFiles(host, order, set, scope);
    // What the layer has is either a thread's work, or uncovered already.
    const hidden = covered.filter((path) => !entryAt(layerPaths(layer).upper, path));
    if (hidden.length > 0) {
      const LIST = checkout.temporary("covered");
      await writePaths(checkout.sandbox, LIST, hidden);
      await checkout.run("install", "uncovering tracked files", uncover, { LIST });
    }
    const isHidden =
      !isUsableAsItIs(host, order, set, layer) &&
      (await checkout.run("install", "using the set", enterSet, {}, true)) !== "";
    if (isHidden || covered.length > 0 || scope.lacks !== "nothing") {
      commands.install = scope.completion;
    }
  }
  await checkout.install({ ...recipe, commands });
}

/** Whether the host can tell that `enterSet` would do nothing. In a build the set is topmost. */
function isUsableAsItIs({ trees }: Host, order: SetOrder, set: string, layer: string): boolean {
  const { resource } = order.repository;
  const roots = trees.facts(resource, set)?.roots;
  if (order.isForThread || !roots) return false;
  const tops = new Set(roots.map((root) => root.replace(/\/.*/s, "")));
  return (
    sideEffectFiles.every((file) => entryAt(trees.path(resource, set), file)?.size === 0) &&
    [...tops].every((top) => top === ".git" || !entryAt(layerPaths(layer).upper, top))
  );
}

/** Tracked files that the set's install did not see, and so made itself. */
async function coveredFiles(
  { trees, repositories }: Host,
  { repository: { resource }, tip }: SetOrder,
  set: string,
  { inputs, reads }: InstallScope,
): Promise<string[]> {
  const roots = amongSources(trees.facts(resource, set)?.roots).filter(
    (root) => !reads(root) && !reads(`${root}/`),
  );
  if (!inputs || roots.length === 0) return [];
  return (await repositories.mirror(resource).files(tip.sha))
    .map(({ path }) => Buffer.from(path).toString("latin1"))
    .filter((path) => roots.some((root) => isUnder(root, path)))
    .filter((path) => entryAt(trees.path(resource, set), path));
}
