import { workerData } from "piscina";
import type { Outcome, Task } from "../../actors/records.ts";
import { evaluateTasks } from "../../actors/turn/evaluate.ts";
import { loadCatalog } from "./load-catalog.ts";

export { collectGarbage } from "./collect-garbage.ts";

export interface Batch {
  tasks: Task[];
  /** Shared with the main thread: how many stimuli of the batch have been started. */
  progress: Int32Array;
}

const catalog = await loadCatalog(workerData);

// Node ends a thread wherever it is.
const stoppable = process.versions.deno && (await import("./stoppable.ts")).stoppable;

// A promise that an action left behind would otherwise end the thread during another actor's turn.
process.on("unhandledRejection", (reason) => console.error("An action's promise failed:", reason));

function evaluateBatch({ tasks, progress }: Batch): Outcome[][] {
  Atomics.store(progress, 0, 0);
  const onStimulus = (): void => void Atomics.add(progress, 0, 1);
  return evaluateTasks(catalog, tasks, onStimulus);
}

export default stoppable ? (batch: Batch) => stoppable(() => evaluateBatch(batch)) : evaluateBatch;
