import type { RefUpdate } from "../../../machines/decide-push.ts";
import { flushPacket, malformed, type PacketReader, packet, sideBand } from "./pkt-line.ts";

// The server's side of a push, as gitprotocol-pack(5) gives it.

export interface PushRequest {
  updates: RefUpdate[];
  isAtomic: boolean;
  hasSideBand: boolean;
}

export interface PushReport {
  /** Why a ref was not updated. */
  refusals: Map<string, string>;
  /** For git to print. */
  remarks: string;
}

/** About ten thousand refs, so that each of `git push --tags` is told why. */
const maxCommandBytes = 1024 * 1024;

/** Without `delete-refs`, git would refuse a delete by itself, and blame the server's abilities. */
const capabilities = "report-status delete-refs side-band-64k atomic ofs-delta";

export const objectFormatOf = (sha: string): string => (sha.length === 64 ? "sha256" : "sha1");

/** `refs` has lines of `<object> <ref>`, and `sha` is any commit of the repository. */
export function advertisement(refs: string[], sha: string): Buffer {
  const [first = `${"0".repeat(sha.length)} capabilities^{}`, ...others] = refs;
  const lines = [`${first}\0${capabilities} object-format=${objectFormatOf(sha)}`, ...others];
  return Buffer.concat([
    packet("# service=git-receive-pack\n"),
    flushPacket,
    ...lines.map((line) => packet(`${line}\n`)),
    flushPacket,
  ]);
}

/** Leaves the reader at the pack. `sha` is any commit of the repository. */
export async function readPushRequest(reader: PacketReader, sha: string): Promise<PushRequest> {
  // Where a shallow clone's history ends does not matter: the mirror has the rest, or the push fails.
  const lines = (await reader.lines(maxCommandBytes)).filter((line) => !/^shallow /.test(line));
  const asked = lines[0]?.split("\0")[1]?.split(" ") ?? [];
  const id = `([0-9a-f]{${sha.length}})`;
  const command = new RegExp(`^${id} ${id} ([^\\0\\n]{1,4096})(?:\\0|$)`);
  const orNull = (object: string): string | null => (/^0+$/.test(object) ? null : object);
  const updates = lines.map((line) => {
    const [, from, to, ref] = line.match(command) ?? [];
    if (!from || !to || !ref) throw malformed();
    return { ref, from: orNull(from), to: orNull(to) };
  });
  if (new Set(updates.map(({ ref }) => ref)).size < updates.length) throw malformed();
  return {
    updates,
    isAtomic: asked.includes("atomic"),
    hasSideBand: asked.includes("side-band-64k"),
  };
}

export function report({ updates, hasSideBand }: PushRequest, result: PushReport): Buffer {
  const lines = updates.map(({ ref }) => {
    const reason = result.refusals.get(ref)?.replace(/\s+/g, " ").slice(0, 1000);
    return reason ? `ng ${ref} ${reason}` : `ok ${ref}`;
  });
  const packets = ["unpack ok", ...lines].map((line) => packet(`${line}\n`));
  const status = Buffer.concat([...packets, flushPacket]);
  if (!hasSideBand) return status;
  const remarks = sideBand(2, Buffer.from(result.remarks));
  return Buffer.concat([...remarks, ...sideBand(1, status), flushPacket]);
}
