import { randomUUID } from "node:crypto";
import type { Input } from "../../contract/operations.ts";
import type { Patience } from "../connection.ts";
import type { ThreadCall, ThreadLink } from "../thread-link.ts";
import { Command } from "./command.ts";

export type Start = Omit<Input<"start">, keyof ThreadCall>;

/** Starts a command in the background, once. */
export function start(
  link: ThreadLink,
  { execId = randomUUID(), ...input }: Start,
  patience?: Patience,
): Promise<Command> {
  return link.call(
    "same-workspace",
    async (api, thread, options) => {
      await api.start({ ...thread, ...input, execId }, options);
      return new Command(link.connection, thread, execId);
    },
    patience,
  );
}
