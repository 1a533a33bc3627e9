import { hash } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BerthError } from "../../../actors/error.ts";
import type { InstallScope } from "../../../machines/install-scope/index.ts";
import type { Recipe, Repository, Tip } from "../../../machines/repository.ts";
import { layerPaths } from "../../../sandbox/layer.ts";
import { ownMode, runTool } from "../../../storage/backup/tools.ts";
import {
  entryAt,
  makeFolders,
  makeTransparent,
  moveEntries,
} from "../../../storage/trees/guest-tree.ts";
import { Checkout, type Job } from "../checkout.ts";
import { type Host, specOver } from "../host.ts";
import { init } from "../scripts.ts";
import { readPaths } from "./guest-lists.ts";
import * as scripts from "./scripts.ts";
import { amongSources, ofKind } from "./trees.ts";

export interface SetOrder {
  repository: Repository;
  recipe: Recipe;
  /** The commit, under the default branch's name: the asking branch has no say in the result. */
  tip: Tip;
  /** Trees of the default branch: a base, and the nearest set if there is one. */
  near: string[];
  isForThread: boolean;
}

/** Caches only grow, so after this many sets in a row one starts without. */
const maxGeneration = 8;

/**
 * Installs a set in a sandbox of its own, and seals what the install added. `job.key` must be the
 * same for all who ask, so that the next generation joins an install that is under way.
 */
export async function installSet(
  host: Host,
  name: string,
  order: SetOrder,
  job: Job,
): Promise<void> {
  const { sandboxes, trees, recipes, repositories } = host;
  const { repository, recipe, tip, near, isForThread } = order;
  const { resource } = repository;
  const workshop = trees.workshop(resource, name);
  const layer = join(workshop, "layer");
  const { upper } = layerPaths(layer);
  const scope = await recipes.scope(repository, tip.sha);
  const lineage = await recipes.lineage(repository);

  const nearest = ofKind("dependencies", near);
  const nearestFacts = trees.facts(resource, nearest);
  const canSeed = nearestFacts?.lineage === lineage;
  const generation = canSeed ? ((nearestFacts.generation ?? 0) + 1) % maxGeneration : 0;

  const prepared = join(workshop, "prepared");
  let sandbox = existsSync(prepared) ? await sandboxes.find(layer) : undefined;
  const mirror = repositories.mirror(resource);
  if (!sandbox) {
    await sandboxes.remove(workshop);
    if (nearest && generation > 0) await seed(upper, trees.path(resource, nearest));
    const base = scope.inputs ? undefined : ofKind("base", near);
    if (base) await trees.restore(repository, base, job.signal);
    job.signal.throwIfAborted();
    const spec = specOver(host, repository, { ...recipe, lowers: base ? [base] : [] });
    sandbox = await sandboxes.wake({ ...spec, layer });
    const checkout = new Checkout(sandbox, mirror, repository, job);
    const baseFacts = trees.facts(resource, base);
    await (baseFacts ? checkout.update(tip, baseFacts.sha) : placeInputs(checkout, order, scope));
    await checkout.run("checkout", "noting the checkout", scripts.beforeInstall);
    writeFileSync(prepared, "");
  }

  const checkout = new Checkout(sandbox, mirror, repository, job);
  const cache = { npm_config_cache: `/workspace/${scripts.storeFolder}/npm` };
  await checkout.install({ ...recipe, commands: { install: scope.command } }, cache);
  await checkout.run("install", "listing its files", scripts.afterInstall);
  const listed = (await readPaths(sandbox, scripts.rootsFile)).filter(mayBeRoot);
  await sandboxes.stop(layer);
  const draft = join(workshop, "set");
  const roots = moveEntries(upper, draft, listed);
  // The install did not see whether the commit has a folder of that name.
  for (const root of scope.inputs ? amongSources(roots) : []) makeTransparent(draft, root);
  const facts = { sha: tip.sha, lineage, roots, generation, isForThread };
  await trees.add(resource, name, facts, async () => draft);
}

/** A set never holds git's own files. */
const mayBeRoot = (path: string): boolean =>
  !/^\.git(\/|$)/.test(path) || /^\.git\/(berth|hooks)\/[^/]+$/.test(path);

/**
 * Starts the layer with the nearest set's downloads. Its installed packages stay out: only a
 * package manager that starts without them gives what it would give on a new machine.
 */
async function seed(upper: string, nearest: string): Promise<void> {
  const { storeFolder } = scripts;
  if (!entryAt(nearest, storeFolder)?.isDirectory()) return;
  makeFolders(upper, [storeFolder], nearest);
  const copy = ["cp", "--archive", "--reflink=auto", join(nearest, storeFolder), storeFolder];
  await runTool(copy, { cwd: upper, mode: ownMode });
}

async function placeInputs(
  checkout: Checkout,
  { repository, tip }: SetOrder,
  { inputs, blanks, rewritten }: InstallScope,
): Promise<void> {
  if (!inputs) throw new BerthError("no-archive", "The checkout to install in is gone from disk.");
  const FORMAT = tip.sha.length === 64 ? "sha256" : "sha1";
  const object = hash(FORMAT, "blob 0\0");
  const files = [...inputs, ...blanks.map((path) => ({ path, mode: "100644", object }))];
  const list = files.map((file) => `${file.mode} ${file.object}\t${file.path}\0`).join("");
  await checkout.run("checkout", "init", init, { FORMAT, URL: repository.url });
  await checkout.receive(
    inputs.map((file) => file.object),
    [],
  );
  await checkout.sandbox.write(scripts.inputsFile, Buffer.from(list));
  await checkout.run("checkout", "placing the manifests", scripts.placeInputs);
  for (const [path, text] of Object.entries(rewritten)) {
    await checkout.sandbox.write(path, Buffer.from(text));
  }
}
