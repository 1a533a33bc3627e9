import { randomUUID } from "node:crypto";
import { readiness } from "../../machines/binding/context.ts";
import {
  checkEffect,
  decideOp,
  type OpCommand,
  type OpStep,
  summaryOf,
} from "../../machines/decide-op.ts";
import { present } from "../../machines/narrowing.ts";
import type { Workspace } from "../../machines/repository.ts";
import type { CommandEvent } from "../../sandbox/contract.ts";
import { stateOf } from "../../workers/residents/view.ts";
import { type CommandResult, collectOutput } from "../../workers/runner/collect-output.ts";
import { newSpan, type Span, startSpan, timed } from "../../workers/telemetry/span.ts";
import { maxOutputCharacters } from "../contract/limits.ts";
import type { CheckedInput, Output } from "../contract/operations.ts";
import type { Call, Handlers } from "./handler.ts";

type Request = CheckedInput<"op">;
type Verdict = Omit<Output<"op">, "op" | "resource" | "durationMs" | "trace">;
type Emit = (event: Output<"opStream">) => Promise<void>;

/** One op under way. */
interface Run extends Request {
  call: Call;
  trace: Span[];
  emit?: Emit;
}

export const op: Handlers<"op" | "opStream"> = {
  op: (request, call) => answer(request, call),

  async *opStream(request, call) {
    const { readable, writable } = new TransformStream<Output<"opStream">, Output<"opStream">>();
    const writer = writable.getWriter();
    const answered = answer(request, call, (event) => writer.write(event));
    const close = (): Promise<void> => writer.close().catch(() => {});
    answered.then(close, close);
    yield* readable;
    const { stdout: _out, stderr: _err, truncated: _cut, ...verdict } = await answered;
    yield { type: "verdict", ...verdict };
  },
};

async function answer(request: Request, call: Call, emit?: Emit): Promise<Output<"op">> {
  const { op, resource } = request;
  const startMs = performance.now();
  const run: Run = { ...request, call, emit, trace: [] };
  const verdict = await (op === "status" ? status(run) : inDisposable(run, op));
  const durationMs = Math.round(performance.now() - startMs);
  return { ...verdict, op, resource, durationMs, trace: run.trace };
}

async function status({ resource, ref, call }: Run): Promise<Verdict> {
  const view = await call.residents.get(resource);
  const { snapshot } = view.context;
  const tip = ref && snapshot ? await call.runner.repositories.resolve(resource, ref) : snapshot;
  const state = stateOf(view);
  const ok = state !== "down" && state !== "onboarding";
  return {
    ...{ ok, ref: tip?.ref ?? ref ?? null, sha: tip?.sha ?? null },
    ...{ summary: `${resource} is ${state}.`, exitCode: ok ? 0 : 1 },
    ...{ stdout: "", stderr: "", truncated: false, deps: "none", reconciled: false },
  };
}

/** Removing the workspace ends its command, so a caller who leaves leaves nothing running. */
async function inDisposable(run: Run, op: OpStep): Promise<Verdict> {
  const { resource, ref, call, trace } = run;
  const repository = await call.residents.repository(resource);
  checkEffect(repository, op);
  call.residents.noteUse(resource);
  let endSpan = startSpan(trace, "workspace");
  const verdict = await call.bindings.withDisposable(resource, ref, async (workspace) => {
    endSpan();
    const { built, deps, reconciled } = readiness(workspace);
    const facts = { ref: workspace.ref, sha: workspace.sha, deps, reconciled };
    const { commands } = workspace.recipe;
    let verdict: Verdict | undefined;
    for (const planned of decideOp(workspace.repository, op, { commands, isBuilt: built })) {
      const { timedOut, ...result } = await execute(run, workspace, planned);
      const summary = summaryOf(op, planned.step, { ...result, timedOut });
      verdict = { ...facts, ...result, ok: result.exitCode === 0, summary };
      if (!verdict.ok) break;
    }
    endSpan = startSpan(trace, "remove");
    return present(verdict);
  });
  endSpan();
  return verdict;
}

async function execute(
  { call, trace, emit, timeoutMs }: Run,
  workspace: Workspace,
  { step, command }: OpCommand,
): Promise<CommandResult> {
  const { signal } = call.request;
  signal.throwIfAborted();
  call.runner.capacity.admitCommand();
  await emit?.({ type: "step", step, command });
  const span = newSpan(step);
  trace.push(span);
  const result = await timed(span, signal, async (onOutput) => {
    const { sandbox, leave } = await call.runner.gate.enter(workspace);
    const events = sandbox.exec({ command, timeoutMs, execId: `op ${randomUUID()}` }, signal);
    const shown = emit ? emitting(events, emit) : events;
    return collectOutput(shown, maxOutputCharacters, onOutput).finally(leave);
  });
  if (result.exitCode !== 0) span.outcome = "failed";
  return result;
}

async function* emitting(
  events: AsyncIterable<CommandEvent>,
  emit: Emit,
): AsyncIterable<CommandEvent> {
  for await (const event of events) {
    if ("data" in event) await emit({ ...event, data: event.data.toString("base64") });
    else if (event.type === "gap") await emit(event);
    yield event;
  }
}
