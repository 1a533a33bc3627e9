import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, join, normalize } from "node:path";
import type { Header } from "tar-stream";
import { badRoot, resolveIn } from "../confine.ts";
import { makeOpenFolder } from "../tree.ts";
import type { Layer } from "./manifest.ts";
import { type Content, type DiskAllowance, readTar, writeContent } from "./tar.ts";

const whiteout = ".wh.";
const opaque = ".wh..wh..opq";

const entryAt = (path: string): fs.Stats | undefined =>
  fs.lstatSync(path, { throwIfNoEntry: false });

/**
 * Unpacks a layer over those below it. Links resolve as they would in the sandbox, so nothing is
 * written outside `root`. Everything becomes the server's, readable by all and never setuid, and
 * devices are left out.
 */
export async function applyLayer(
  { file, diffId }: Layer,
  root: string,
  allowance: DiskAllowance,
): Promise<void> {
  /** This layer's own paths, with their folders. Its whiteouts spare them, in whatever order. */
  const written = new Set([root]);

  function locate(name: string): string {
    const path = normalize(`./${name}`);
    if (/^\.\.(\/|$)/.test(path)) throw badRoot(`a layer names ${name}, outside the image`);
    return join(resolveIn(root, dirname(path)), basename(path));
  }

  function removeLower(path: string): void {
    if (!written.has(path)) fs.rmSync(path, { recursive: true, force: true });
    else if (entryAt(path)?.isDirectory()) {
      for (const name of fs.readdirSync(path)) removeLower(join(path, name));
    }
  }

  async function apply(header: Header, content: Content): Promise<void> {
    allowance.spend(header);
    const path = locate(header.name);
    if (path === root) return;
    const [folder, name] = [dirname(path), basename(path)];
    makeOpenFolder(folder);
    for (let above = folder; !written.has(above); above = dirname(above)) written.add(above);
    if (name === opaque) return removeLower(folder);
    if (name.startsWith(whiteout)) {
      const hidden = name.slice(whiteout.length);
      if (/^\.{0,2}$/.test(hidden)) throw badRoot(`a layer has the bad whiteout ${header.name}`);
      return removeLower(join(folder, hidden));
    }

    written.add(path);
    const old = entryAt(path);
    if (old && !(old.isDirectory() && header.type === "directory")) {
      fs.rmSync(path, { recursive: true });
    }
    if (header.type === "directory") makeOpenFolder(path);
    if (header.type === "symlink") fs.symlinkSync(String(header.linkname), path);
    if (header.type === "link") fs.linkSync(locate(String(header.linkname)), path);
    if (header.type === "file" || header.type === "contiguous-file") {
      await writeContent(path, content);
      fs.chmodSync(path, header.mode & 0o111 ? 0o755 : 0o644);
      // Python trusts its compiled files by their sources' times.
      fs.utimesSync(path, header.mtime, header.mtime);
    }
    if (!header.type)
      throw badRoot(`${header.name} in a layer is a kind of file that is not known`);
  }

  const [algorithm = "", expected] = diffId.split(":");
  const hash = createHash(algorithm);
  await readTar(file, `the layer ${diffId}`, apply, hash);
  if (hash.digest("hex") !== expected) {
    throw badRoot(`the layer ${diffId} does not match its digest. Save the image again`);
  }
}
