import { simulate } from "./simulate.ts";

// A process of main.ts's. It runs the seeds that it is sent, one at a time.
process.on("message", async ({ seed, options }) => process.send(await simulate(seed, options)));
process.send("ready");
