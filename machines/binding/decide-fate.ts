export type Fate = "gone" | "merged" | "pr-open" | "not-merged" | "forge-unreachable";

/**
 * What became of a branch, from its tip in the mirror and its pull requests (null if the forge did
 * not say). One that has moved on since a merge, as a long-lived branch does, is not merged.
 */
export function decideFate(
  tip: string | undefined,
  pulls: { state: "open" | "merged" | "closed"; headSha: string }[] | null,
): Fate {
  if (!tip) return "gone";
  if (!pulls) return "forge-unreachable";
  if (pulls.some(({ state }) => state === "open")) return "pr-open";
  const isMerged = pulls.some(({ state, headSha }) => state === "merged" && headSha === tip);
  return isMerged ? "merged" : "not-merged";
}
