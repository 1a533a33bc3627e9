import { readings } from "../../workers/telemetry/readings.ts";
import type { Handlers } from "./handler.ts";

export const metrics: Handlers<"metrics"> = {
  async *metrics(_, call) {
    yield Buffer.from(await call.metrics.text(await readings(call)));
  },
};
