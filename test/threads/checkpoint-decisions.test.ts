import { expect, test } from "vitest";
import { decideCheckpoint } from "#berth/machines/binding/decide-checkpoint";

const history = {
  checkpoints: [{ id: "k1", name: "first", callId: "c1" }, { id: "k2" }],
  rollback: { callId: "r1", to: "k1", undo: "k2" },
};
const [room, full] = [{ maxCheckpoints: 3 }, { maxCheckpoints: 2 }];

test.each([
  [{ type: "checkpoint", ...room }, "checkpoint"],
  [{ type: "checkpoint", ...full }, "too-many-checkpoints"],
  [{ type: "checkpoint", name: "first", ...room }, "checkpoint-exists"],
  [{ type: "checkpoint", name: "k2", ...room }, "checkpoint-exists"],
  [{ type: "checkpoint", name: "first", callId: "c1", ...full }, "done"],
  [{ type: "rollback", checkpoint: "first", callId: "c1", ...room }, "rollback"],
  [{ type: "rollback", checkpoint: "first", callId: "r1", ...full }, "done"],
  [{ type: "rollback", checkpoint: "k2", ...full }, "too-many-checkpoints"],
  [{ type: "rollback", checkpoint: "k2", discard: true, ...full }, "rollback"],
  [{ type: "rollback", checkpoint: "other", ...room }, "unknown-checkpoint"],
  [{ type: "removeCheckpoint", checkpoint: "first" }, "removeCheckpoint"],
  [{ type: "removeCheckpoint", checkpoint: "other" }, "done"],
])("%j is %s", (call, expected) => {
  const { kind, failure } = decideCheckpoint(history, call);
  expect(failure?.code ?? kind).toBe(expected);
});
