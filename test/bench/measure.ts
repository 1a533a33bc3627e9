export interface Row {
  name: string;
  unit: string;
  berth: number;
  /** Missing if it was not measured. */
  baseline?: number;
  baselineName: string;
  /** The bound on `berth / baseline`, or with `under` on `berth` itself. */
  target?: { atMost: number } | { atLeast: number } | { under: number };
}

export interface Options {
  /** How long each load is measured. */
  seconds: number;
  /** How many idle threads are bound. */
  threads: number;
  /** A git URL or an absolute path, and the command that tests it. */
  repository?: string;
  command?: string;
  /** Leaves Restate out. */
  alone: boolean;
}

export async function timed(work: () => unknown) {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

export function percentile(samples: ArrayLike<number>, fraction: number) {
  const sorted = Float64Array.from(samples).sort();
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * fraction))];
}

/**
 * The median of each side. They take turns, so that a noisy moment costs all of them alike. Each
 * side returns its own measurement, and so can leave its set-up out.
 */
export async function sideBySide(rounds: number, ...sides: (() => Promise<number | number[]>)[]) {
  const samples = sides.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, side] of sides.entries()) samples[index].push(await side());
  }
  return samples.map((side) => percentile(side.flat(), 0.5));
}

export function note(text: string) {
  process.stderr.write(`${text}\n`);
}
