import { randomUUID } from "node:crypto";
import type { Input, Output } from "../contract/operations.ts";
import type { Patience } from "./connection.ts";
import type { ThreadLink } from "./thread-link.ts";

export type Checkpoint = Output<"checkpoint">;

/** A checkpoint, its name or its id. */
export type CheckpointKey = string | Pick<Checkpoint, "id">;

export type RollbackOptions = Pick<Input<"rollback">, "force" | "discard"> & Patience;

export const keyOf = (key: CheckpointKey): string => (typeof key === "string" ? key : key.id);

/** The saved states of a workspace's files. */
export class Checkpoints {
  readonly #link: ThreadLink;

  constructor(link: ThreadLink) {
    this.#link = link;
  }

  /** The workspace's processes go on. */
  create(name?: string, patience?: Patience): Promise<Checkpoint> {
    const input = { name, callId: randomUUID() };
    return this.#link.call(
      "same-workspace",
      (api, thread, options) => api.checkpoint({ ...thread, ...input }, options),
      patience,
    );
  }

  /** Ends the workspace's processes. What it replaces is kept, as the checkpoint `undo`. */
  rollback(
    to: CheckpointKey,
    { force, discard, ...patience }: RollbackOptions = {},
  ): Promise<Output<"rollback">> {
    const input = { checkpoint: keyOf(to), force, discard, callId: randomUUID() };
    return this.#link.call(
      "same-workspace",
      (api, thread, options) => api.rollback({ ...thread, ...input }, options),
      patience,
    );
  }

  /** Oldest first. */
  async list(patience?: Patience): Promise<Checkpoint[]> {
    const { checkpoints } = await this.#link.call(
      "anywhere",
      (api, { resource, threadKey }, options) => api.checkpoints({ resource, threadKey }, options),
      patience,
    );
    return checkpoints;
  }

  async remove(key: CheckpointKey, patience?: Patience): Promise<void> {
    await this.#link.call(
      "anywhere",
      (api, thread, options) =>
        api.removeCheckpoint({ ...thread, checkpoint: keyOf(key) }, options),
      patience,
    );
  }
}
