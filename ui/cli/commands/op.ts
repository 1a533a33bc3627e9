import type { Command } from "commander";
import type { Client, Input, Output } from "../../../http/client.ts";
import { operations } from "../../../http/contract/operations.ts";
import { connect } from "../connect.ts";
import { inputOption } from "../fields.ts";
import { findRepository } from "../repository/find.ts";
import { showOutput } from "../terminal/command-output.ts";
import { note, report } from "../terminal/output.ts";
import { whileWaiting } from "../terminal/progress.ts";
import { shortSha } from "../terminal/table.ts";
import { durationOption } from "./duration.ts";
import { type CommonFlags, repoArgument, subcommand } from "./subcommand.ts";

type Verdict = Omit<Output<"op">, "stdout" | "stderr" | "truncated">;

const notes = `
Exits with the command's code: 0 if it passed, 124 at the time limit. Ctrl-C ends it.`;

export function addOpCommands(repo: Command): void {
  for (const [op, verb] of [
    ["test", "Test"],
    ["build", "Build"],
  ] as const) {
    subcommand(repo, op, `${verb} a branch in a disposable workspace`, [
      repoArgument(),
      inputOption(operations.op, "ref", { valueName: "branch" }),
      durationOption(operations.op.input.shape.timeoutMs),
    ])
      .addHelpText("after", notes)
      .action(async (text: string, flags: CommonFlags & { ref?: string; timeout?: number }) => {
        const { client } = await connect(flags);
        const resource = await findRepository(client, text);
        const input = { resource, op, ref: flags.ref, timeoutMs: flags.timeout };
        const verdict = await (flags.json ? client.op(input) : show(client, input));
        report(flags, verdict, "");
        const facts = `${verdict.ref} at ${shortSha(verdict.sha)}, ${(verdict.durationMs / 1000).toFixed(1)} s`;
        if (!flags.json) note(`${verdict.summary} (${facts})`);
        process.exitCode = verdict.exitCode;
      });
  }
}

/** The server ends the command when this connection closes, so an interrupt needs no call. */
async function show(client: Client, input: Input<"opStream">): Promise<Verdict> {
  const events = client.opStream(input)[Symbol.asyncIterator]();
  let verdict: Verdict | undefined;
  let next = await whileWaiting("workspace", events.next());
  for (; !next.done; next = await events.next()) {
    const event = next.value;
    if (event.type === "verdict") verdict = event;
    else if (event.type === "step") note(`==> ${event.step}: ${event.command}`);
    else await showOutput(event);
  }
  // The client ends no stream without its last event.
  return verdict as Verdict;
}
