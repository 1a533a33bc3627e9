/**
 * Shrinks the calling thread's heap to what is live, and stops the thread meanwhile. The `gc` of
 * `--expose-gc` would leave the young generation at the size that the last load gave it.
 */
export async function collectGarbage(): Promise<void> {
  const { Session } = await import("node:inspector/promises");
  const session = new Session();
  session.connect();
  await session.post("HeapProfiler.collectGarbage").finally(() => session.disconnect());
}
