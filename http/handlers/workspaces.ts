import { isUtf8 } from "node:buffer";
import { StringDecoder } from "node:string_decoder";
import { BerthError } from "../../actors/error.ts";
import type { Thread } from "../../machines/binding/context.ts";
import type { Caller } from "../../machines/binding/decide-attach.ts";
import type { Sandbox } from "../../sandbox/contract.ts";
import { maxFileBytes } from "../contract/limits.ts";
import type { Call, Handlers } from "./handler.ts";

/** These go straight to the sandbox after the binding's check. They wait for no queue. */
export const workspaces: Handlers<"read" | "write"> = {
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

async function inWorkspace<const Result>(
  thread: Thread & Caller,
  call: Call,
  use: (sandbox: Sandbox) => Promise<Result>,
): Promise<Result> {
  const { sandbox, leave } = await call.bindings.enter(thread, "file");
  return use(sandbox).finally(leave);
}
