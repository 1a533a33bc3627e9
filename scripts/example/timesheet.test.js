import assert from "node:assert/strict";
import { test } from "node:test";
import { totalHours } from "./timesheet.js";

test("adds up entries in different units", () => {
  assert.equal(totalHours(["90m", "1.5h", "1 day"]), 27);
});

test("names an entry that it cannot read", () => {
  assert.throws(() => totalHours(["1h", "a while"]), /"a while"/);
});
