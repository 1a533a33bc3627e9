import { machines as hosted } from "#berth/machines/index";
import { alarm } from "./alarm.ts";
import { courier } from "./courier.ts";
import { family } from "./family.ts";
import { fleet } from "./fleet/index.ts";
import { job } from "./job.ts";
import { journal } from "./journal.ts";

export const scenarios = [journal, courier, alarm, job, family, fleet];

export function requireScenarios(machines) {
  const missing = Object.keys(machines).filter(
    (name) => !scenarios.some((scenario) => scenario.machines[name] === machines[name]),
  );
  if (missing.length === 0) return;
  throw new Error(`No scenario plays ${missing.join(", ")}. Add one to test/simulator/scenarios/.`);
}

requireScenarios(hosted);

/** One scenario, and now and then a second that shares its batches and commits. */
export function chooseScenarios(random, name) {
  const named = scenarios.filter((scenario) => scenario.name === name);
  if (name) return named;
  const first = random.pick(scenarios);
  return [...new Set([first, random.chance(0.25) ? random.pick(scenarios) : first])];
}
