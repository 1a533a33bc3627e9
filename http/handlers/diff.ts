import { BerthError } from "../../actors/error.ts";
import { openDiff, parseChanges } from "../../workers/runner/diff.ts";
import type { Handlers } from "./handler.ts";
import { fromWorkspace, inWorkspace, readUpTo } from "./in-workspace.ts";

/** Of git's list: room for some 50,000 files. */
const maxListBytes = 8 * 1024 * 1024;

export const diff: Handlers<"diff" | "changes"> = {
  diff: ({ base, path, ...thread }, call) =>
    fromWorkspace(thread, call, async ({ sandbox, workspace }) => {
      const { output } = await openDiff(sandbox, { base: base ?? workspace.sha, path }, "patch");
      return output;
    }),

  changes: ({ base, path, ...thread }, call) =>
    inWorkspace(thread, call, async ({ sandbox, workspace }) => {
      const comparison = { base: base ?? workspace.sha, path };
      const { commit, output } = await openDiff(sandbox, comparison, "files");
      const { bytes, truncated } = await readUpTo(maxListBytes, output);
      if (!truncated) return { base: commit, files: parseChanges(bytes) };
      const advice = "Give a `path`, or have git ignore what was generated.";
      throw new BerthError("too-large", `Too many files have changed to list them. ${advice}`);
    }),
};
