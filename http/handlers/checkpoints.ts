import type { Checkpoint } from "../../machines/binding/decide-checkpoint.ts";
import { present } from "../../machines/narrowing.ts";
import type { Output } from "../contract/operations.ts";
import type { Handlers } from "./handler.ts";

export const checkpoints: Handlers<
  "checkpoint" | "checkpoints" | "rollback" | "removeCheckpoint" | "fork"
> = {
  checkpoint: async (input, { bindings }) => describe(await bindings.checkpoints.create(input)),

  async checkpoints(thread, { bindings }) {
    return { checkpoints: (await bindings.checkpoints.list(thread)).map(describe) };
  },

  async rollback(input, { bindings }) {
    const { to, undo } = await bindings.checkpoints.rollBack(input);
    return { checkpoint: to, undo };
  },

  async removeCheckpoint(input, { bindings }) {
    return { removed: await bindings.checkpoints.remove(input) };
  },

  async fork(input, { bindings }) {
    const forks = await bindings.checkpoints.fork(input);
    return {
      forks: forks.map(({ threadKey, resident, workspace: { id, ref, sha } }) => ({
        threadKey,
        workspaceId: id,
        ref,
        sha,
        resident: present(resident),
      })),
    };
  },
};

function describe({ id, name, createdAt, bytes, state, isUndo }: Checkpoint): Output<"checkpoint"> {
  return { id, name, createdAt, bytes, sha: state.sha, undo: isUndo };
}
