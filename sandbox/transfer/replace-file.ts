import {
  closeSync,
  fchmodSync,
  fdatasync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { draftName, onDisk, type RawPath } from "./names.ts";
import { nearestPresent } from "./walk.ts";

/**
 * Writes a draft and renames it, so that a write that fails leaves the old content, and no new
 * folder. Answers the bytes written.
 */
export async function replaceFile(
  path: RawPath,
  content: AsyncIterable<Uint8Array>,
  mode: number | undefined,
): Promise<number> {
  const folder = dirname(path);
  const nearest = nearestPresent(folder);
  const draft = onDisk(`${nearest}/${draftName()}`);
  const file = openSync(draft, "wx", mode);
  let count = 0;
  try {
    try {
      for await (const chunk of content) {
        writeFileSync(file, chunk);
        count += chunk.length;
      }
      if (mode !== undefined) fchmodSync(file, mode);
      await promisify(fdatasync)(file);
    } finally {
      closeSync(file);
    }
    if (nearest !== folder) mkdirSync(onDisk(folder), { recursive: true });
    renameSync(draft, onDisk(path));
    return count;
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
}
