import { BerthError } from "../../../actors/error.ts";
import { type MemoryUse, megabyte } from "../../../sandbox/index.ts";

const inMb = (bytes: number): string => `${Math.ceil(Math.max(0, bytes) / megabyte)} MB`;

export const percentOf = ({ usedBytes, totalBytes }: MemoryUse): number =>
  Math.floor((100 * usedBytes) / totalBytes);

export function memoryRefusal(
  memory: MemoryUse,
  kind: "attach" | "command",
  limitPercent: number,
): BerthError | undefined {
  const percent = percentOf(memory);
  if (percent < limitPercent) return undefined;
  return new BerthError(
    "memory-pressure",
    `The server's memory is ${percent}% full (${inMb(memory.usedBytes)} of ` +
      `${inMb(memory.totalBytes)}), and no new ${kind} starts from ${limitPercent}% ` +
      `(\`${kind}MemoryPercent\`). Try again when running commands have ended.`,
  );
}

/** A bound on disk, and what is left under it once the work in progress has had its share. */
export type DiskRoom = { roomBytes: number } & (
  | { bound: "host"; reserveMb: number }
  | { bound: "repository"; resource: string; budgetMb: number }
);

export function diskRefusal(room: DiskRoom, neededBytes: number): BerthError | undefined {
  if (neededBytes <= room.roomBytes) return undefined;
  const sum = `This needs about ${inMb(neededBytes)} of disk, and ${inMb(room.roomBytes)} are left`;
  const message =
    room.bound === "host"
      ? `${sum} above the host's reserve of ${room.reserveMb} MB (\`diskReserveMb\`). ` +
        "Detach threads, or free space in the data folder's file system."
      : `${sum} of the ${room.budgetMb} MB that ${room.resource} may use (\`diskBudgetMb\`). ` +
        "Detach threads, or raise the budget.";
  return new BerthError("disk-pressure", message, { details: { bound: room.bound } });
}

export interface Spent {
  resource: string;
  budgetMb: number | null;
  usedBytes: number;
  reserveMb: number;
  freeBytes: number;
}

/** Work that has begun may go on into half of the host's reserve, as a sandbox may. */
export function overrun(spent: Spent): BerthError | undefined {
  const { resource, budgetMb, usedBytes, reserveMb, freeBytes } = spent;
  if (freeBytes < (reserveMb * megabyte) / 2) {
    const problem = `The host has ${inMb(freeBytes)} of disk left, under half of \`diskReserveMb\`.`;
    const message = `${problem} Detach threads, or free space in the data folder's file system.`;
    return new BerthError("disk-pressure", message, { details: { bound: "host" } });
  }
  if (budgetMb === null || usedBytes <= budgetMb * megabyte) return undefined;
  const problem = `${resource} has come to ${inMb(usedBytes)} of disk, and may use ${budgetMb} MB`;
  const message = `${problem} (\`diskBudgetMb\`). Detach threads, or raise the budget.`;
  return new BerthError("disk-pressure", message, { details: { bound: "repository" } });
}
