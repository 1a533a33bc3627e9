import { chmod, chown, mkdir, readdir, rename, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { sandboxUserId } from "./guest/layout.ts";
import { isRootless, runTool } from "./host-tools.ts";

/** The parts of a layer. The guest writes the first four, and never sees the others. */
export function layerPaths(layer: string) {
  return {
    upper: join(layer, "upper"),
    home: join(layer, "home"),
    tmp: join(layer, "tmp"),
    journal: join(layer, "journal"),
    work: join(layer, "work"),
    empty: join(layer, "empty"),
    execIds: join(layer, "exec-ids"),
  };
}

/** Makes what is missing of a layer. `homeFiles` go into a new home only. */
export async function prepareLayer(
  layer: string,
  homeFiles: Record<string, string>,
): Promise<void> {
  const { upper, home, tmp, journal, work } = layerPaths(layer);
  await mkdir(layer, { recursive: true, mode: 0o700 });
  await Promise.all([
    mkdir(work, { recursive: true }),
    makeGuestFolder(upper, 0o755),
    makeGuestFolder(tmp, 0o1777),
    makeGuestFolder(journal, 0o700),
    makeGuestFolder(home, 0o755, homeFiles),
  ]);
}

/** Fills a draft and renames it: the host writes nothing where a guest could have left a link. */
async function makeGuestFolder(
  folder: string,
  mode: number,
  files: Record<string, string> = {},
): Promise<void> {
  if (await stat(folder).catch(() => undefined)) return;
  const draft = `${folder}.draft`;
  await mkdir(draft, { recursive: true });
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(draft, name)), { recursive: true });
    await writeFile(join(draft, name), content);
  }
  await chmod(draft, mode);
  if (!isRootless) {
    const names = ["", ...(await readdir(draft, { recursive: true }))];
    await Promise.all(names.map((name) => chown(join(draft, name), sandboxUserId, sandboxUserId)));
  }
  await rename(draft, folder);
}

export async function isLayerWritten(layer: string): Promise<boolean> {
  try {
    return (await readdir(layerPaths(layer).upper)).length > 0;
  } catch (error) {
    // A folder that the guest made unreadable may hold anything.
    return (error as NodeJS.ErrnoException).code !== "ENOENT";
  }
}

/** Unlike `fs.rm`, coreutils walk a tree deeper than the longest path. Neither follows links. */
export async function removeTree(folder: string): Promise<void> {
  const remove = (): Promise<string> => runTool("rm", ["-rf", "--", folder]);
  await remove().catch(async () => {
    await runTool("chmod", ["-R", "u+rwX", "--", folder]);
    await remove();
  });
}
