import { stateOf } from "../residents/view.ts";
import type { Services } from "../services.ts";
import type { Reading } from "./metrics.ts";

const states = ["cold", "onboarding", "warm", "refreshing", "restoring", "degraded", "down"];

function gauge(name: string, help: string, values: number | Reading["values"]): Reading {
  return { name: `berth_${name}`, help, values: Array.isArray(values) ? values : [[{}, values]] };
}

/** The gauges, read at each scrape so that they cost nothing in between. */
export async function readings({ residents, bindings, runner }: Services): Promise<Reading[]> {
  const [views, sandboxes] = await Promise.all([residents.all(), runner.sandboxes.list()]);
  const { memory, disk } = runner.capacity.gauges();
  const perRepository = (read: (resource: string) => number | Promise<number>) =>
    Promise.all(
      views.map(
        async ({ id }): Promise<Reading["values"][0]> => [{ resource: id }, await read(id)],
      ),
    );
  const threads = await perRepository(async (id) => (await bindings.holding(id)).length);
  const slots = await perRepository(async (id) => (await bindings.workload(id)).length);
  const spares = await perRepository((id) => runner.readySpares(id));
  const inState = (state: string): number => views.filter((view) => stateOf(view) === state).length;
  const sandboxBytes = sandboxes.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0);
  return [
    gauge(
      "residents",
      "Repositories, by the state of their resident",
      states.map((state) => [{ state }, inState(state)]),
    ),
    gauge("threads", "Threads that hold a workspace", threads),
    gauge("slots_used", "Threads and ops that hold a slot", slots),
    gauge("spares", "Booted sandboxes that wait for an attach", spares),
    gauge("sandboxes", "Sandboxes that have processes, spares included", sandboxes.length),
    gauge("sandbox_memory_bytes", "Memory that all sandboxes use", sandboxBytes),
    gauge("memory_used_bytes", "Memory in use, as admission counts it", memory.usedBytes),
    gauge("memory_limit_bytes", "The memory of the host, or of its container", memory.totalBytes),
    gauge("disk_free_bytes", "Free space where the data folder is", disk.freeBytes),
    gauge("disk_size_bytes", "The size of that file system", disk.totalBytes),
    gauge("disk_promised_bytes", "Disk set aside for work in progress", disk.promisedBytes),
  ];
}
