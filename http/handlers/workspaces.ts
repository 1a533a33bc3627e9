import { isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import { StringDecoder } from "node:string_decoder";
import { BerthError } from "../../actors/error.ts";
import type { Thread } from "../../machines/binding/context.ts";
import type { Caller } from "../../machines/binding/decide-attach.ts";
import type { CommandEvent, Sandbox } from "../../sandbox/contract.ts";
import { collectOutput } from "../../workers/runner/collect-output.ts";
import { maxFileBytes, maxOutputCharacters } from "../contract/limits.ts";
import type { CheckedInput } from "../contract/operations.ts";
import type { Call, Handlers } from "./handler.ts";

/** These go straight to the sandbox after the binding's check. They wait for no queue. */
export const workspaces: Handlers<"exec" | "execStream" | "kill" | "read" | "write"> = {
  exec: (input, call) => collectOutput(execute(input, call), maxOutputCharacters),

  async *execStream(input, call) {
    for await (const event of execute(input, call)) {
      yield "data" in event ? { ...event, data: event.data.toString("base64") } : event;
    }
  },

  kill: (input, call) =>
    inWorkspace(input, call, async (sandbox) => {
      await sandbox.kill(callersId(input.execId));
      return { ok: true };
    }),

  read: (input, call) =>
    inWorkspace(input, call, async (sandbox) => {
      const chunks: Buffer[] = [];
      let size = 0;
      for await (const chunk of await sandbox.read(input.path)) {
        size += (chunk as Buffer).length;
        chunks.push(chunk);
        if (size > maxFileBytes) break;
      }
      const truncated = size > maxFileBytes;
      const bytes = Buffer.concat(chunks, Math.min(size, maxFileBytes));
      if (input.encoding === "base64") return { content: bytes.toString("base64"), truncated };
      // The decoder holds back a character that the limit cut in two.
      const content = truncated ? new StringDecoder().write(bytes) : bytes.toString();
      const decoded = bytes.subarray(0, Buffer.byteLength(content));
      return { content, truncated, lossy: isUtf8(decoded) ? undefined : true };
    }),

  async write(input, call) {
    const content = Buffer.from(input.content, input.encoding);
    if (content.length > maxFileBytes) {
      const message = `The content is ${content.length} bytes, and the most is ${maxFileBytes}. Write it in parts.`;
      throw new BerthError("too-large", message);
    }
    return inWorkspace(input, call, async (sandbox) => ({
      ok: true,
      bytes: await sandbox.write(input.path, content, { checksDiskLimit: true }),
    }));
  },
};

/** Berth's own steps run commands in the same sandbox, and a caller must not join one. */
function callersId(execId: string): string {
  return `caller ${execId}`;
}

async function inWorkspace<const Result>(
  thread: Thread & Caller,
  call: Call,
  use: (sandbox: Sandbox) => Promise<Result>,
): Promise<Result> {
  const { sandbox, leave } = await call.bindings.enter(thread, "file");
  return use(sandbox).finally(leave);
}

async function* execute(input: CheckedInput<"exec">, call: Call): AsyncGenerator<CommandEvent> {
  const { command, timeoutMs, execId = randomUUID() } = input;
  const visit = await call.bindings.enter(input, "command");
  const { sandbox, leave } = visit;
  let mayStillRun = true;
  try {
    const env = { ...call.doors.environment(visit, input), ...input.env };
    const execution = { command, env, timeoutMs, execId: callersId(execId) };
    for await (const event of sandbox.exec(execution, call.request.signal)) {
      if (event.type === "exit") mayStillRun = false;
      yield event;
    }
  } finally {
    leave({ mayStillRun });
  }
}
