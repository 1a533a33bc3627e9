import ms from "ms";

/** Adds up entries such as "90m" and "1.5h", in hours. */
export function totalHours(entries) {
  const durations = entries.map((entry) => ms(entry));
  const unreadable = durations.indexOf(undefined);
  if (unreadable >= 0) throw new Error(`"${entries[unreadable]}" is not a duration`);
  return durations.reduce((sum, duration) => sum + duration, 0) / ms("1h");
}
