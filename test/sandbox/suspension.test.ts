import { expect, onTestFinished, test, vi } from "vitest";
import { Suspension } from "#berth/sandbox/suspension";

test("a sandbox that spins once suspended is resumed, and suspended again until it sleeps", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const signals = [];
  const sightings = [true, true, false];
  const suspension = new Suspension({
    // As the agent's link does, for every call.
    async isQuiet() {
      suspension.hold()();
      return true;
    },
    suspend: () => signals.push("stop"),
    isSpinning: () => sightings.shift(),
    resume: () => signals.push("continue"),
  });

  suspension.hold()();
  await vi.runAllTimersAsync();
  expect(signals).toEqual(["stop", "continue", "stop", "continue", "stop"]);
  expect(suspension.isSuspended).toBe(true);
});

test("no call resumes a frozen sandbox, and a thaw resumes only one that has work", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const signals = [];
  const suspension = new Suspension({
    async isQuiet() {
      suspension.hold()();
      return true;
    },
    suspend: () => signals.push("stop"),
    isSpinning: () => false,
    resume: () => signals.push("continue"),
  });
  suspension.hold()();
  await vi.runAllTimersAsync();

  await suspension.freeze(async () => signals.push("copied"));
  await suspension.freeze(async () => {
    suspension.hold();
    signals.push("called");
  });
  await expect(suspension.freeze(() => Promise.reject(new Error("No room")))).rejects.toThrow();
  expect(signals).toEqual(["stop", "copied", "called", "continue", "stop", "continue"]);
});
