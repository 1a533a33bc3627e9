import { expect, test } from "vitest";
import { getStateNodes } from "xstate/graph";
import { machines } from "#berth/machines/index";
import { charts } from "./charts.ts";
import { Model } from "./model.ts";
import { openStage } from "./stage.ts";

function unreached({ machine }, paths) {
  const reached = new Set(paths.flat().flatMap(({ state }) => state.passed));
  return getStateNodes(machine)
    .map(({ id }) => id)
    .filter((id) => !reached.has(id));
}

const essentials = ({ value, context, tags, status }) =>
  JSON.parse(JSON.stringify({ value, context, tags: [...tags].sort(), status }));

test("every hosted machine has a model", () => {
  expect(Object.keys(charts)).toEqual(expect.arrayContaining(Object.keys(machines)));
});

test.each(Object.entries(charts))(
  "paths reach every state of %s, and the runtime follows each as XState does",
  async (_, chart) => {
    const paths = new Model(chart).paths();
    expect(unreached(chart, paths), "Add events or outcomes to charts.ts").toEqual([]);

    for (const path of paths) {
      const stage = await openStage(chart);
      const played = [];
      for (const { move, state } of path) {
        if (move) await stage.play(move);
        played.push(move?.event?.type ?? move?.step ?? (move ? "wait" : "start"));
        expect(essentials(await stage.view()), played.join()).toEqual(essentials(state.snapshot));
      }
      await stage.close();
    }
  },
);

test("a state that no path reaches is named", () => {
  const chart = { ...charts.binding, outcomes: () => ({}), events: () => [] };
  expect(unreached(chart, new Model(chart).paths())).toContain("binding.attached.asleep");
});
