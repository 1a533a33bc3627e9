import type { Handlers } from "./handler.ts";

export const backup: Handlers<"backup"> = {
  async backup({ file }, { actors, bindings, request }) {
    const written = await actors.backup(file, { signal: request.signal });
    // People know a workspace by its thread.
    const unnamed = new Map(written.inexact.map((part) => [part.workspace, part]));
    unnamed.delete(undefined);
    for (let after: string | undefined; unnamed.size > 0; ) {
      const views = await bindings.page({ tag: "holding", after });
      if (views.length === 0) break;
      for (const { context } of views) {
        const { resource, threadKey, workspace } = context;
        Object.assign(unnamed.get(workspace?.id) ?? {}, { resource, threadKey });
        unnamed.delete(workspace?.id);
      }
      after = views.at(-1)?.id;
    }
    return written;
  },
};
