import type { Socket } from "node:net";
import { BerthError, toFailure } from "../../actors/error.ts";
import { type CommandRequest, notRunning, type ProcessInfo } from "./command-wire.ts";
import { Execution } from "./execution.ts";
import { replayResult } from "./journal.ts";
import { ProcessGroup } from "./process-group.ts";
import type { Stdin } from "./stdin.ts";
import { encodeMessage, type Reply, rehearsalId } from "./wire.ts";

/** How many background commands stay in the list after their end. */
const listedExits = 32;

const executions = new Map<string, Execution>();
/** Callers' commands that ran in the background or left processes, oldest first. */
const ended = new Map<string, { info: ProcessInfo; leftovers?: ProcessGroup }>();

/** Returns at once, since a request that waits must hear its caller hang up. */
export function serveCommand(request: CommandRequest, host: Socket): void {
  answer(request, host)
    .catch((error): Reply => ({ type: "error", ...toFailure(error) }))
    .then((reply) => reply && host.end(encodeMessage(reply)));
}

/** Before the sandbox stops: their output then reaches the journal. */
export async function endBackgroundCommands(): Promise<void> {
  const background = [...executions.values()].filter(({ launch }) => launch.isBackground);
  await Promise.all(background.map((execution) => execution.kill()));
}

async function answer(request: CommandRequest, host: Socket): Promise<Reply | undefined> {
  const done = (count: number): Reply => ({ type: "done", count });
  switch (request.op) {
    case "exec":
      return void (await exec(request, host));
    case "signal":
      return done(Number(await signal(request.id, request.signal)));
    case "stdin":
      return done(await stdinOf(request.id).write(request, host));
    case "resize":
      stdinOf(request.id).resize(request);
      return done(0);
    case "processes":
      return { type: "processes", processes: [...list().values()] };
    case "halt": {
      const alive = [...list()].filter(([, { state }]) => state !== "exited");
      await Promise.all(alive.map(([id]) => signal(id, "SIGKILL")));
      return done(alive.length);
    }
    case "running":
      return done(
        [...executions].filter(([id, { launch }]) => id !== rehearsalId && !launch.isBackground)
          .length,
      );
    case "active":
      return done(executions.size + ProcessGroup.active().length);
  }
}

async function exec(request: Extract<CommandRequest, { op: "exec" }>, host: Socket): Promise<void> {
  const { id, launch, from, isGlance } = request;
  if (launch && !executions.has(id)) track(id, new Execution(id, launch));
  const audience = executions.get(id)?.audience;
  if (audience && !isGlance) return audience.join(host, from);
  const frames = audience
    ? [...audience.transcript.frames(from), encodeMessage({ type: "running" })]
    : await replayResult(id, from);
  // Without a result the connection ends with no exit, which the host reports as lost.
  host.end(frames ? Buffer.concat([encodeMessage({ type: "accepted" }), ...frames]) : "");
}

async function track(id: string, execution: Execution): Promise<void> {
  executions.set(id, execution);
  const { exitCode, leftovers } = await execution.finished;
  executions.delete(id);
  const { name, isBackground } = execution.launch;
  if (name === undefined || !(isBackground || leftovers)) return;
  ended.set(id, { info: { ...execution.describe(), exitCode }, leftovers });
  const gone = [...ended].filter(([, { leftovers }]) => !isAlive(leftovers));
  const kept = gone.filter(([, { info }]) => info.background).slice(-listedExits);
  for (const entry of gone) if (!kept.includes(entry)) ended.delete(entry[0]);
}

function isAlive(group: ProcessGroup | undefined): group is ProcessGroup {
  return group !== undefined && group.members().length > 0;
}

function list(): Map<string, ProcessInfo> {
  const listed = new Map<string, ProcessInfo>();
  for (const [id, { info, leftovers }] of ended) {
    if (isAlive(leftovers)) listed.set(id, { ...info, state: "lingering" });
    else if (info.background) listed.set(id, { ...info, state: "exited" });
  }
  for (const [id, execution] of executions) {
    if (execution.launch.name !== undefined) listed.set(id, execution.describe());
  }
  return listed;
}

/** Answers whether the command had a process. */
async function signal(id: string, name: NodeJS.Signals): Promise<boolean> {
  const leftovers = ended.get(id)?.leftovers;
  const target = executions.get(id) ?? (isAlive(leftovers) ? leftovers : undefined);
  await (name === "SIGKILL" ? target?.kill() : target?.signal(name));
  return target !== undefined;
}

function stdinOf(id: string): Stdin {
  const execution = executions.get(id);
  if (!execution) throw notRunning();
  if (execution.stdin) return execution.stdin;
  const advice = "Start it with `stdin: true` or a `terminal`.";
  throw new BerthError("stdin-refused", `The command's stdin is closed. ${advice}`);
}
