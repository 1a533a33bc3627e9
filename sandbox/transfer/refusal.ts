import { BerthError } from "../../actors/error.ts";
import { type RawPath, show } from "./names.ts";

const reasons: Record<string, string> = {
  EACCES: "its permissions, or its folder's, forbid it",
  EEXIST: "one of its parents is a file",
  ELOOP: "its symlinks form a loop",
  ENAMETOOLONG: "its name is too long",
  ENOENT: "it does not exist",
  ENOSPC: "the disk is full",
  ENOTDIR: "one of its parents is a file",
};

export const codeOf = (error: unknown): string => (error as NodeJS.ErrnoException).code ?? "";

/** Words a failed system call. Any other error, such as a broken stream's, stays as it is. */
export function refusal(path: RawPath, error: unknown): unknown {
  const { syscall, message } = error as NodeJS.ErrnoException;
  return syscall ? refused(path, codeOf(error), message) : error;
}

export function refused(path: RawPath, code: string, otherwise = code): BerthError {
  return new BerthError("file-refused", `Cannot use ${show(path)}: ${reasons[code] ?? otherwise}.`);
}

export function badArchive(problem: string): BerthError {
  return new BerthError("bad-archive", `The archive ${problem}. Nothing was changed.`);
}
