import { parseArgs } from "node:util";

export const usage =
  "Usage: npm run soak -- [--cycles N] [--threads N] [--refreshes N] [--kills N] [--seed N] [--leak]";

export function parseOptions(args: string[]) {
  const number = { type: "string" } as const;
  const { values } = parseArgs({
    args,
    options: {
      ...{ cycles: number, threads: number, refreshes: number, kills: number, seed: number },
      leak: { type: "boolean" },
    },
  });
  function count(name: string, fallback: number, least = 0) {
    const text = values[name] ?? String(fallback);
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new Error(`--${name} must be a whole number, at least ${least}.`);
  }
  const cycles = count("cycles", 2000, 1);
  return {
    cycles,
    threads: count("threads", 4, 1),
    refreshes: count("refreshes", Math.max(2, Math.round(cycles / 50))),
    kills: count("kills", Math.max(2, Math.round(cycles / 100))),
    seed: count("seed", Math.floor(Math.random() * 1e9)),
    leak: values.leak ?? false,
  };
}

export type Options = ReturnType<typeof parseOptions>;
