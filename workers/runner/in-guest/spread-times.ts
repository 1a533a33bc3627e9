import { lutimesSync } from "node:fs";
import { bytes, git, records } from "./checkout-files.ts";

/**
 * Gives each tracked file a second of its own, in the past. Git in a sandbox knows a file by its
 * size and time alone, and would not see `mv b a` between two files of one size and one checkout.
 */
export function spreadTimes(): void {
  const paths = records(git(["ls-files", "-z"]));
  const firstSecond = Math.floor(Date.now() / 1000) - paths.length - 1;
  for (const [index, path] of paths.entries()) {
    lutimesSync(bytes(path), firstSecond + index, firstSecond + index);
  }
  git(["update-index", "-q", "--refresh"]);
}
