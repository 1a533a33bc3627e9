import { Argument, type Command } from "commander";
import type { Input } from "../../../http/client.ts";
import { operations } from "../../../http/contract/operations.ts";
import { connect } from "../connect.ts";
import { inputOption } from "../fields.ts";
import { findRepository } from "../repository/find.ts";
import { report } from "../terminal/output.ts";
import { whileWaiting } from "../terminal/progress.ts";
import { type CommonFlags, repoArgument, subcommand } from "./subcommand.ts";

type DebugFlags = CommonFlags & Omit<Input<"debug">, "op" | "resource">;

export function addDebugCommand(program: Command): void {
  const { debug } = operations;
  subcommand(program, "debug", debug.summary, [
    new Argument("<op>", "What to show or do").choices(debug.input.shape.op.options),
    repoArgument("[repo]"),
    ...(["threadKey", "days", "prefix", "after"] as const).map((key) => inputOption(debug, key)),
  ]).action(async (op: Input<"debug">["op"], text: string | undefined, flags: DebugFlags) => {
    const { client } = await connect(flags);
    const { threadKey, days, prefix, after } = flags;
    const resource = text && (await findRepository(client, text));
    const answer = await whileWaiting(
      op,
      client.debug({ op, resource, threadKey, days, prefix, after }),
    );
    report(flags, answer, JSON.stringify(answer, null, 2));
  });
}
