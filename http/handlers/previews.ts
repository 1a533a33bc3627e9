import type { Handlers } from "./handler.ts";

export const previews: Handlers<"preview"> = {
  async preview(input, call) {
    const { workspace, leave } = await call.bindings.enter(input, "file");
    leave();
    return call.previews.grant(input, workspace.id, input.port, input.path);
  },
};
