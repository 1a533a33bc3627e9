import { expect, onTestFinished, test } from "vitest";
import { migrations } from "#berth/storage/actors/schema";
import { at, newFolder, open } from "./harness.ts";

/** Makes this process a later release, whose schema has one more migration. */
function laterRelease(statements: string[]) {
  const { length } = migrations;
  const undo = () => void migrations.splice(length);
  migrations.push(statements);
  onTestFinished(undo);
  return undo;
}

test("a schema migration runs once, whole or not at all, and keeps the actors", async () => {
  const data = newFolder();
  const countAfterAdding = async () => {
    const actors = await open({ data });
    const { context } = await actors.send(at("counter"), { type: "add" }, { input: {} });
    await actors.close();
    return context.count;
  };
  expect(await countAfterAdding()).toBe(1);

  const addColumn = "ALTER TABLE actors ADD COLUMN note TEXT";
  const undoBroken = laterRelease([addColumn, "DELETE FROM actors", "SELECT * FROM nowhere"]);
  await expect(open({ data })).rejects.toMatchObject({ code: "storage-failed" });
  undoBroken();
  expect(await countAfterAdding()).toBe(2);

  const undo = laterRelease([addColumn]);
  expect([await countAfterAdding(), await countAfterAdding()]).toEqual([3, 4]);
  undo();
  await expect(open({ data })).rejects.toMatchObject({ code: "newer-data" });
});
