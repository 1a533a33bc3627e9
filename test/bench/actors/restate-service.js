import { createRequire } from "node:module";
import { join } from "node:path";
import { machines } from "./machines.js";

// The SDK needs this, and Node 20 lacks it.
Promise.withResolvers ??= () => {
  const resolvers = {};
  const promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
  return { promise, ...resolvers };
};

const [installed, port] = process.argv.slice(2);
const require = createRequire(join(installed, "package.json"));
const { serve } = require("@restatedev/restate-sdk");
const { xstate } = require("@restatedev/xstate");

await serve({ services: [xstate("counter", machines.counter)], port: Number(port) });
