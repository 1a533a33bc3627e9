import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { z } from "zod";
import { BerthError, toFailure } from "../../actors/error.ts";
import { holdsWork } from "../../machines/binding/decide-removal.ts";
import type { Salvage, Workspace } from "../../machines/repository.ts";
import { layerPaths } from "../../sandbox/layer.ts";
import type { Checkout } from "./checkout.ts";
import type { Host } from "./host.ts";
import type { SalvageOrder } from "./in-guest/salvage.ts";
import { readMarks } from "./layer-marks.ts";

const leftBehind = z.object({ uncommittedChanges: z.int(), unpushedCommits: z.int() }).optional();
const held = z.object({ leftBehind }).nullable();

/** Past this, a new boot is cheaper than the list. */
const maxListBytes = 1024 * 1024;

export interface Saving {
  workspace: Workspace;
  threadKey: string;
  /** Whether a call may still be inside the sandbox. */
  isBusy: boolean;
  /** Any work is an error, `holds-work`, and is not archived. */
  ifClean: boolean;
  checkpoint?: string;
  open(options?: { isBare: boolean }): Promise<Checkout>;
}

type Sight = Pick<SalvageOrder, "written" | "marks">;

/** Archives a workspace's work, behind a closed gate. Null if it holds none. */
export async function saveWork(host: Host, saving: Saving): Promise<Salvage | null> {
  const { claims, sandboxes } = host;
  const layer = claims.layerOf(saving.workspace.id);
  if (!layer) return null;

  // Nothing may write while the work is read. A quiet sandbox need not be stopped for that.
  const isQuiet = !saving.isBusy && (await sandboxes.isQuiet(layer).catch(() => false));
  const written = isQuiet && (await sandboxes.isWritten(layer)) && (await filesIn(layer));
  if (!written) {
    await sandboxes.stop(layer);
    if (!(await sandboxes.isWritten(layer))) return null;
  }

  try {
    return await archiveWork(host, saving, saving.open(), { written: written || [] });
  } catch (error) {
    if (toFailure(error).code !== "workspace-stranded") throw error;
  }
  // With its trees gone for good, git can tell nothing, and all that the layer holds is work.
  await sandboxes.stop(layer);
  const sight = { written: [], marks: await readMarks(layer) };
  return archiveWork(host, saving, saving.open({ isBare: true }), sight).finally(() =>
    sandboxes.stop(layer),
  );
}

async function archiveWork(
  { repositories }: Host,
  { workspace, threadKey, ifClean, checkpoint }: Saving,
  opening: Promise<Checkout>,
  sight: Sight,
): Promise<Salvage | null> {
  const { id, ref, repository } = workspace;
  const { resource } = repository;
  const mirror = repositories.mirror(resource).expect(repository.url);
  const given = basesOf(workspace);
  const [checkout, kept] = await Promise.all([opening, mirror.present(given).catch(() => [])]);
  const hasBases = kept.length === given.length;
  // Each try has the same name, so that none that was cut short stays on the disk.
  const archive = `/tmp/.berth-${id}-salvage.tar.gz`;
  const order = { archive: ifClean ? null : archive, bases: given, hasBases, ...sight };
  try {
    const counts = held.parse(await checkout.inGuest("salvage", order));
    if (!counts) return null;
    if (ifClean) throw BerthError.from(holdsWork);

    // An archive that stands alone can be unpacked over any commit.
    const bases = kept.length > 0 ? kept : [(await repositories.sync(repository)).sha];
    const sha = bases[0] as string;
    const createdAt = new Date().toISOString();
    const salvage = { id, resource, threadKey, checkpoint, ref, sha, bases, createdAt, ...counts };
    const save = async (): Promise<void> => {
      const content = await checkout.sandbox.read(archive, { root: "/tmp" });
      await repositories.archive(resource).save(salvage, content);
    };
    await save().catch(async (error) => {
      if (toFailure(error).code !== "git-failed") throw error;
      await mirror.mend();
      await save();
    });
    return salvage;
  } catch (error) {
    // The workspace stays, and the cause may well be a full disk.
    if (!ifClean) await checkout.run("salvage", "clear", `rm -f ${archive}`).catch(() => {});
    throw error;
  }
}

/** The commits whose whole history Berth put in a workspace; its own comes first. */
export function basesOf({ sha, snapshot }: Workspace): string[] {
  return [...new Set([sha, snapshot.sha])];
}

/**
 * What a layer holds; undefined if it cannot all be listed. Its files are those that were opened
 * for writing: a running sandbox sees no time change when one is written through a memory map.
 */
async function filesIn(layer: string): Promise<string[] | undefined> {
  const skipped = ["(", "-name", ".git", "-o", "-name", "node_modules", ")", "-prune"];
  const args = [layerPaths(layer).upper, ...skipped, "-o", "-type", "f", "-printf", "%P\\0"];
  return promisify(execFile)("find", args, { encoding: "latin1", maxBuffer: maxListBytes }).then(
    ({ stdout }) => stdout.split("\0").slice(0, -1),
    () => undefined,
  );
}
