import { randomUUID } from "node:crypto";
import type { Thread } from "../../machines/binding/context.ts";
import type { Caller } from "../../machines/binding/decide-attach.ts";
import type { Command } from "../../sandbox/contract.ts";
import {
  notRunning,
  type Offsets,
  type ProcessEvent,
  type Processes,
} from "../../sandbox/processes.ts";
import { collectOutput } from "../../workers/runner/collect-output.ts";
import type { commandOperations } from "../contract/commands.ts";
import { maxOutputCharacters } from "../contract/limits.ts";
import type { CheckedInput, Output } from "../contract/operations.ts";
import type { Call, Handlers } from "./handler.ts";
import { isoDate } from "./iso-date.ts";

/** These go straight to the sandbox after the binding's check. They wait for no queue. */
export const commands: Handlers<keyof typeof commandOperations> = {
  exec: (input, call) => collectOutput(execute(input, call), maxOutputCharacters),

  execStream({ execId = randomUUID(), from, ...input }, call) {
    const events = execute({ ...input, execId }, call, { from });
    // Only a glance ends with `running`.
    return encoded(events, execId, from) as AsyncIterable<Output<"execStream">>;
  },

  async start({ execId = randomUUID(), ...input }, call) {
    for await (const _ of execute({ ...input, execId }, call, { isBackground: true })) break;
    return { execId };
  },

  async *logs({ execId, from, follow, ...thread }, call) {
    const processes = (await reach(thread, call)) ?? (await wake(thread, call));
    const listening = { from, isGlance: !follow, signal: call.request.signal };
    yield* encoded(processes.events(callersId(execId), listening), execId, from);
  },

  async stdin({ execId, data, offset, end, ...thread }, call) {
    const processes = await reach(thread, call);
    if (!processes) throw notRunning();
    const write = { data, offset, end };
    return { offset: await processes.write(callersId(execId), write, call.request.signal) };
  },

  async resize({ execId, columns, rows, ...thread }, call) {
    const processes = await reach(thread, call);
    if (!processes) throw notRunning();
    await processes.resize(callersId(execId), { columns, rows });
    return { ok: true };
  },

  async kill({ execId, signal, ...thread }, call) {
    const processes = await reach(thread, call);
    return { ok: true, found: (await processes?.signal(callersId(execId), signal)) ?? false };
  },

  async processes(thread, call) {
    const listed = (await (await reach(thread, call))?.list()) ?? [];
    const processes = listed
      .sort((a, b) => a.startedAt - b.startedAt)
      .map(({ name, ...info }) => ({ execId: name, ...info, startedAt: isoDate(info.startedAt) }));
    return { processes };
  },

  async hardStop(thread, { bindings, runner }) {
    const { workspace, isSettled } = await bindings.lookIn(thread, { isRunOnly: true });
    return { killed: await runner.processes.hardStop(workspace, { sparesSteps: !isSettled }) };
  },
};

/** Berth's own steps run commands in the same sandbox, and a caller must not join one. */
function callersId(execId: string): string {
  return `caller ${execId}`;
}

/** What already runs needs no slot, and in a sandbox that has stopped nothing does. */
async function reach(thread: Thread & Caller, call: Call): Promise<Processes | undefined> {
  const { workspace } = await call.bindings.lookIn(thread);
  return call.runner.processes.of(workspace);
}

async function wake(thread: Thread & Caller, call: Call): Promise<Processes> {
  const { sandbox, leave } = await call.bindings.enter(thread, "file");
  leave();
  return sandbox.processes;
}

async function* execute(
  input: CheckedInput<"start">,
  call: Call,
  { from, isBackground = false }: { from?: Offsets; isBackground?: boolean } = {},
): AsyncGenerator<ProcessEvent> {
  const { command, timeoutMs, stdin, terminal, execId: name = randomUUID() } = input;
  const visit = await call.bindings.enter(input, "command");
  let mayStillRun = !isBackground;
  try {
    const env = {
      ...call.doors.environment(visit, input),
      ...identityVariables(input),
      ...input.env,
    };
    const execId = callersId(name);
    const launch: Command = {
      command,
      env,
      timeoutMs,
      stdin,
      terminal,
      isBackground,
      name,
      execId,
    };
    const { signal } = call.request;
    for await (const event of visit.sandbox.processes.events(launch, { from, signal })) {
      if (event.type === "exit") mayStillRun = false;
      yield event;
    }
  } finally {
    visit.leave({ mayStillRun });
  }
}

function identityVariables(input: CheckedInput<"start">): Record<string, string> {
  const { author, committer = author } = input;
  return {
    ...(author && { GIT_AUTHOR_NAME: author.name, GIT_AUTHOR_EMAIL: author.email }),
    ...(committer && { GIT_COMMITTER_NAME: committer.name, GIT_COMMITTER_EMAIL: committer.email }),
  };
}

async function* encoded(
  events: AsyncIterable<ProcessEvent>,
  execId: string,
  from?: Offsets,
): AsyncGenerator<Output<"logs">> {
  const at = { stdout: 0, stderr: 0, ...from };
  for await (const event of events) {
    if (event.type === "gap") {
      at[event.stream] += event.bytes;
      yield { ...event, offset: at[event.stream] };
    } else if ("data" in event) {
      at[event.type] += event.data.length;
      yield { type: event.type, offset: at[event.type], data: event.data.toString("base64") };
    } else {
      yield event.type === "started" ? { ...event, execId } : event;
    }
  }
}
