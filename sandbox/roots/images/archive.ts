import { createHash } from "node:crypto";
import { dirname, join } from "node:path";
import { badRoot } from "../confine.ts";
import { type DiskAllowance, readTar, writeContent } from "./tar.ts";

/** A file of an image archive, spooled to disk. */
export interface Member {
  file: string;
  bytes: number;
  /** Of its content, as `sha256:…`. */
  digest: string;
}

/** By path in the archive. */
export type Members = Map<string, Member>;

/** An image has a few files for each layer. A tar with more is something else. */
const maxMembers = 4096;

export const notAnImage =
  "it is no image archive, since it has neither an index.json nor a manifest.json. Name what " +
  "`docker save` wrote, or unpack a plain file system into a folder and name that";

/** Spools an archive's files under names of its own, so that no name in it reaches the disk. */
export async function readArchive(
  archive: string,
  scratch: string,
  allowance: DiskAllowance,
): Promise<Members> {
  const members: Members = new Map();
  const links = new Map<string, string>();
  let count = 0;
  await readTar(archive, "the archive", async (header, content) => {
    if (++count > maxMembers) throw badRoot(notAnImage);
    const name = join("/", header.name);
    // `docker save` writes a repeated layer as a link.
    if (header.type === "symlink") links.set(name, join(dirname(name), String(header.linkname)));
    if (header.type === "link") links.set(name, join("/", String(header.linkname)));
    if (header.type !== "file") return;
    allowance.spend(header);
    const algorithm = name.startsWith("/blobs/sha512/") ? "sha512" : "sha256";
    const hash = createHash(algorithm);
    const file = join(scratch, String(count));
    await writeContent(file, content, hash);
    members.set(name, {
      file,
      bytes: header.size ?? 0,
      digest: `${algorithm}:${hash.digest("hex")}`,
    });
  });
  for (const [name, target] of links) {
    const member = members.get(target);
    if (member) members.set(name, member);
  }
  return members;
}
