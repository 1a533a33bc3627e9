import { createHash } from "node:crypto";

/** Gives whole numbers below a bound. Each name has its own sequence, however others interleave. */
export function seededRandom(seed: string, name: string) {
  let drawn = 0;
  return (bound: number) => {
    const digest = createHash("sha256").update(`${seed}/${name}/${drawn++}`).digest();
    return Math.floor((digest.readUInt32BE() / 2 ** 32) * bound);
  };
}

export type Random = ReturnType<typeof seededRandom>;
