import type { Berth } from "../../support/berth.ts";

/** The views that a query lists, over all its pages. */
export async function* everyActor(
  client: Berth["client"],
  query: { machine: string; state?: string },
) {
  let after: string | undefined;
  do {
    const page = await client.actors({ ...query, after, limit: 1000 });
    yield* page.actors;
    after = page.next;
  } while (after);
}
