import { BerthError, toFailure } from "../../../actors/error.ts";
import { isUnder } from "../../../machines/install-scope/part.ts";
import { git } from "../../../storage/git.ts";
import type { Mirror } from "../../../storage/mirror.ts";

export interface Declared {
  name: string;
  path: string;
  url: string;
  sha: string;
  /** Where git keeps it under `modules`. A name may be written as a path is: `./lib/`. */
  folder: string;
}

/** The submodules that `git submodule update --init` would check out at a commit. */
export async function submodulesOf(mirror: Mirror, sha: string): Promise<Declared[]> {
  const links = (await mirror.files(sha)).filter(({ mode }) => mode === "160000");
  if (links.length === 0) return [];
  const settings = await configIn(mirror, sha, ".gitmodules");
  const names = new Map<string, string>();
  for (const [key, path] of settings) {
    const name = key.match(/^submodule\.(.+)\.path$/)?.[1];
    if (name) names.set(path.replace(/\/+$/, ""), name);
  }
  const declared = links.flatMap(({ path, object }) => {
    const name = names.get(path);
    const url = settings.get(`submodule.${name}.url`);
    if (!name || !url || settings.get(`submodule.${name}.update`) === "none") return [];
    return [{ name, path, url, sha: object, folder: name.replace(/^(\.\/)+|\/+$/g, "") }];
  });
  for (const own of declared) {
    const { name, path, folder } = own;
    // Its git folder would lie outside `.git/modules`, or inside another's.
    const isInAnother = declared.some((other) => other !== own && isUnder(other.folder, folder));
    if (isInAnother || [folder, path].some((text) => /(^|\/)(\.{0,2}|\.git)(\/|$)/i.test(text))) {
      const message = `The submodule at ${path} cannot be called "${name}". Rename it in .gitmodules.`;
      throw new BerthError("source-refused", message);
    }
  }
  return declared;
}

/** A file in git's configuration format, at a commit's root. It can include no other. */
export async function configIn(
  mirror: Mirror,
  sha: string,
  name: string,
): Promise<Map<string, string>> {
  const file = (await mirror.files(sha)).find(({ path }) => path === name);
  if (!file?.mode.startsWith("100")) return new Map();
  const args = ["config", "--no-includes", "--null", "--list", "--file=-"];
  const [input] = await mirror.texts([file.object]);
  const listing = await git(mirror.options.scratch, args, { input }).catch((error) => {
    const message = `Git cannot read ${name} at ${sha}. Correct it.\n${toFailure(error).message}`;
    throw new BerthError("source-refused", message);
  });
  return new Map(
    [...listing.matchAll(/([^\n\0]*)\n([^\0]*)\0/g)].map(([, key = "", value = ""]) => [
      key,
      value,
    ]),
  );
}
