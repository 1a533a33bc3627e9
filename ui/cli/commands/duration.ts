import { Option } from "commander";
import type { z } from "zod";
import { fieldOf, usageError } from "../fields.ts";

const unitsMs = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** `--timeout` for a field in milliseconds. A bare number is seconds, as for timeout(1). */
export function durationOption(schema: z.ZodType): Option {
  const { description, minimum = 0, maximum = 0, default: usualMs } = fieldOf(schema);
  const range = `from ${duration(minimum)} to ${duration(maximum)}`;
  const usual = typeof usualMs === "number" ? `; default: ${duration(usualMs)}` : "";
  return new Option("--timeout <time>", `${description} (such as 90s or 10m${usual})`).argParser(
    (text) => {
      const [, amount, unit = "s"] = /^(\d*\.?\d+) ?(ms|s|m|h)?$/.exec(text.toLowerCase()) ?? [];
      const milliseconds = Math.round(Number(amount) * unitsMs[unit as keyof typeof unitsMs]);
      if (milliseconds >= minimum && milliseconds <= maximum) return milliseconds;
      throw usageError(`--timeout "${text}" must be a time ${range}, such as 90s or 10m.`);
    },
  );
}

export function duration(milliseconds: number): string {
  const [unit, size] = Object.entries(unitsMs).find(([, size]) => milliseconds % size === 0) ?? [
    "ms",
    1,
  ];
  return `${milliseconds / size}${unit}`;
}
