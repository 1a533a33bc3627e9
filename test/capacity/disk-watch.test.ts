import { expect, test } from "vitest";
import { DiskWatch } from "#berth/sandbox/limits/disk-watch";

const mb = 1024 * 1024;

function watch({ sizeMb = 0, freeMb = 10_000 } = {}) {
  const seen = { walks: 0, stops: [] };
  const disk = {
    freeBytes: () => freeMb * mb,
    async measure() {
      seen.walks++;
      return sizeMb * mb;
    },
    stopCommands: async (limit: string) => void seen.stops.push(limit),
  };
  const limits = {
    sandboxDiskMb: 1000,
    diskReserveMb: 200,
    sandboxMemoryMb: 1,
    sandboxProcesses: 1,
  };
  const watched = new DiskWatch(disk, limits, sizeMb === 0);
  async function write(ownMb: number, othersMb = 0) {
    sizeMb += ownMb;
    freeMb -= ownMb + othersMb;
    watched.tick();
    await watched.settle({ mayHaveShrunk: true });
    await new Promise(setImmediate);
    return watched.excess;
  }
  return { seen, write, watched };
}

test("a layer is walked only when it may be at its limit, and never blamed for a neighbour", async () => {
  const { seen, write } = watch();
  await write(400, 500);
  expect(seen.walks).toBe(0);
  expect(await write(0, 500)).toBeUndefined();
  expect(seen).toEqual({ walks: 1, stops: [] });
  expect([await write(601), seen.stops]).toEqual(["disk", ["disk"]]);
});

test("a layer that wakes over its limit may shrink, and may not creep up", async () => {
  const { seen, write, watched } = watch({ sizeMb: 2000 });
  await write(0);
  expect([await write(-100), await write(10), seen.stops]).toEqual(["disk", "disk", []]);
  await write(10);
  expect(seen.stops).toEqual(["disk"]);

  const end = watched.exempt();
  await write(500);
  end();
  await write(0);
  expect([await write(-2000), seen.stops]).toEqual([undefined, ["disk"]]);
});

test("a nearly full host stops the layer that grows, and no other", async () => {
  const [grower, idler] = [watch({ freeMb: 300 }), watch({ sizeMb: 500, freeMb: 300 })];
  await idler.write(0);
  expect(await grower.write(250)).toBe("host-disk");
  await idler.write(0, 250);
  expect([grower.seen.stops, idler.seen.stops]).toEqual([["host-disk"], []]);
});
