import { expect, test } from "vitest";
import { faultOf } from "#berth/machines/resident/healing";

// Only a fault of Berth's own climbs the ladder, which ends by discarding the snapshot that serves.
test.each([
  ["not-in-installation", "", "forge"],
  ["git-stalled", "", "forge"],
  ["forge-refused", "", "forge"],
  ["checkout-failed", "File name too long", "repository"],
  ["source-refused", "", "repository"],
  ["internal", "ENOSPC: no space left on device, write", "host"],
  ["git-failed", "fatal: write error: No space left on device", "host"],
  ["sandbox-failed", "", "berth"],
])("%s %j is the fault of: %s", (code, message, fault) => {
  expect(faultOf({ failure: { code, message } })).toBe(fault);
});
