import { BerthError } from "../../actors/error.ts";
import type { BindingContext, Thread } from "../../machines/binding/context.ts";
import type { Caller } from "../../machines/binding/decide-attach.ts";
import {
  type Checkpoint,
  type CheckpointCall,
  findCheckpoint,
} from "../../machines/binding/decide-checkpoint.ts";
import { present } from "../../machines/narrowing.ts";
import { attachedBinding, beginCall, checkedBinding, refuseIfStale } from "./checks.ts";
import { type Fork, type ForkCall, fork } from "./fork.ts";
import type { Parts } from "./parts.ts";

type Call = Thread & Caller;

/** Runs work after the thread's attaches, detaches and other such calls that came before. */
export type InLine = <Result>(thread: Thread, work: () => Promise<Result>) => Promise<Result>;

/** The calls that copy a thread's workspace, or go back to a copy. */
export class ThreadCheckpoints {
  readonly #parts: Parts;
  readonly #inLine: InLine;

  constructor(parts: Parts, inLine: InLine) {
    this.#parts = parts;
    this.#inLine = inLine;
  }

  async create(call: Call & { name?: string; callId?: string }): Promise<Checkpoint> {
    const { name, callId } = call;
    const event = { type: "checkpoint", name, ...this.#copying(callId) } as const;
    const { checkpoints } = (await this.#ask(call, event)).after;
    return present(
      checkpoints.find((made) => (callId ? made.callId === callId : made.id === event.id)),
    );
  }

  /** A thread without a workspace has none. */
  async list(thread: Thread): Promise<Checkpoint[]> {
    await this.#parts.residents.repository(thread.resource);
    return (await this.#parts.actors.get(thread))?.context.checkpoints ?? [];
  }

  async rollBack(
    call: Call & { checkpoint: string; force?: boolean; discard?: boolean; callId?: string },
  ): Promise<{ to: string; undo?: string }> {
    const { checkpoint, force = false, discard = false, callId } = call;
    const event = { checkpoint, force, discard, ...this.#copying(callId) };
    return present((await this.#ask(call, { type: "rollback", ...event })).after.rollback);
  }

  /** False if there was no such checkpoint. */
  async remove(call: Call & { checkpoint: string }): Promise<boolean> {
    const { checkpoint } = call;
    const { before } = await this.#ask(call, { type: "removeCheckpoint", checkpoint });
    return findCheckpoint(before, checkpoint) !== undefined;
  }

  async fork(call: ForkCall): Promise<Fork[]> {
    await beginCall(this.#parts, call);
    return fork(this.#parts, this.#inLine, call);
  }

  #copying(callId?: string): { id: string; callId?: string; maxCheckpoints: number } {
    const { newId, options } = this.#parts;
    return { id: newId(), callId, maxCheckpoints: options.maxCheckpoints };
  }

  async #ask(
    call: Call,
    event: CheckpointCall,
  ): Promise<Record<"before" | "after", BindingContext>> {
    const parts = this.#parts;
    await beginCall(parts, call);
    return this.#inLine(call, async () => {
      // A sweep may come first, and the binding then says what became of the workspace.
      for (;;) {
        await checkedBinding(parts, call);
        const before = await attachedBinding(parts, call);
        refuseIfStale(before, call);
        const after = await parts.actors.ask(call, event);
        if (after?.outcome.failure) throw BerthError.from(after.outcome.failure);
        if (after?.workspace) return { before, after };
      }
    });
  }
}
