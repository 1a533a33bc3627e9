import { PassThrough } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { Audience } from "#berth/sandbox/guest/audience";
import { Transcript } from "#berth/sandbox/guest/transcript";
import { readFrames } from "#berth/sandbox/guest/wire";

test("a listener that never reads holds its command back, until another has waited for long", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  let isHeld = false;
  const audience = new Audience((isCongested) => (isHeld = isCongested));
  audience.join(new PassThrough());
  audience.publish("stdout", Buffer.alloc(200_000));
  vi.advanceTimersByTime(600_000);
  expect(isHeld).toBe(true);

  audience.join(new PassThrough(), { stdout: 200_000, stderr: 0 });
  vi.advanceTimersByTime(29_000);
  expect(isHeld).toBe(true);
  vi.advanceTimersByTime(1000);
  expect(isHeld).toBe(false);
});

test("streams that take turns byte by byte are kept whole, in few pieces", async () => {
  const transcript = new Transcript();
  const written = { stdout: "", stderr: "" };
  for (let count = 0; count < 40_000; count++) {
    const stream = count % 2 ? "stderr" : "stdout";
    written[stream] += count % 7;
    transcript.append(stream, Buffer.from(`${count % 7}`));
  }
  const replayed = { stdout: "", stderr: "" };
  const frames = transcript.frames();
  for await (const { kind, payload } of readFrames(frames)) replayed[kind] += payload;
  expect(replayed).toEqual(written);
  expect(frames.length).toBeLessThan(10_000);
});
