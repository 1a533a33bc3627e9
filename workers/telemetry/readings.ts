import { stateOf } from "../residents.ts";
import type { Services } from "../services.ts";
import type { Reading } from "./metrics.ts";

const states = ["onboarding", "warm", "refreshing", "restoring", "degraded", "down"];

/** The gauges, read at each scrape so that they cost nothing in between. */
export async function readings({ residents, bindings, runner }: Services): Promise<Reading[]> {
  const views = await residents.all();
  const perRepository = (read: (resource: string) => number | Promise<number>) =>
    Promise.all(
      views.map(
        async ({ id }): Promise<Reading["values"][0]> => [{ resource: id }, await read(id)],
      ),
    );
  return [
    {
      name: "berth_residents",
      help: "Residents, by state",
      values: states.map((state) => [{ state }, views.filter((v) => stateOf(v) === state).length]),
    },
    {
      name: "berth_threads",
      help: "Threads that hold a workspace",
      values: await perRepository(async (resource) => (await bindings.holding(resource)).length),
    },
    {
      name: "berth_spares",
      help: "Booted sandboxes that wait for an attach",
      values: await perRepository((resource) => runner.readySpares(resource)),
    },
  ];
}
