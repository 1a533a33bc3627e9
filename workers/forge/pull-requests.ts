import { z } from "zod";
import type { PullRequest } from "./forge.ts";

/** A deleted fork leaves null. */
const repo = z.object({ id: z.int() }).nullish();

/** What GitHub and Gitea both say of a pull request. */
export const pullRequestList = z.array(
  z.object({
    number: z.int(),
    state: z.enum(["open", "closed"]),
    merged_at: z.string().nullish(),
    html_url: z.string(),
    head: z.object({ ref: z.string(), label: z.string().nullish(), sha: z.string(), repo }),
    base: z.object({ repo }),
  }),
);

/** Leaves out the forks'. Of one that changed between two pages, the later word holds. */
export function ownPullRequests(listed: z.infer<typeof pullRequestList>): PullRequest[] {
  const own = listed.filter(({ head, base }) => head.repo && head.repo.id === base.repo?.id);
  return [...new Map(own.map((pull) => [pull.number, pull])).values()]
    .map(({ number, state, merged_at, head, html_url }): PullRequest => {
      return { number, state: merged_at ? "merged" : state, headSha: head.sha, url: html_url };
    })
    .sort((a, b) => b.number - a.number);
}
