// Runs inside the namespaces that restate.ts makes, and prints its figures as JSON.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { until } from "../../support/berth.ts";
import { activeActors, post, runLoad } from "./load.ts";

const [installed, seconds] = process.argv.slice(2);
const ports = { ingress: 8080, admin: 9070, service: 9080 };

assert.deepEqual(networkInterfaces(), {}, "Restate must have a new network namespace");
const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;
execFileSync("ip", ["link", "set", "lo", "up"], { env: { PATH } });

function start(program: string, args: string[], env: Record<string, string>) {
  spawn(program, args, { env: { PATH, ...env }, stdio: ["ignore", 2, 2] }).unref();
}

async function call(port: number, path: string, body: unknown) {
  const response = await fetch(`http://127.0.0.1:${port}${path}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  assert(response.ok, `${path} answered ${response.status}`);
  return response.json();
}

// Its defaults stand, and fsync its log. Only telemetry and a log line for each call are turned off.
const server = `node_modules/@restatedev/restate-server-linux-${process.arch}/bin/restate-server`;
start(join(installed, server), ["--no-logo", "--listen-mode=tcp", "--log-filter=error"], {
  RESTATE_DISABLE_TELEMETRY: "true",
  DO_NOT_TRACK: "1",
});
const service = fileURLToPath(new URL("./restate-service.js", import.meta.url));
start(process.execPath, [service, installed, String(ports.service)], {
  NODE_ENV: "production",
  RESTATE_LOGGING: "ERROR",
});

const uri = `http://127.0.0.1:${ports.service}`;
await until(() => call(ports.admin, "/deployments", { uri }).catch(() => false));
const counters = Array.from({ length: activeActors }, (_, id) => `/counter/${id}`);
await until(() => call(ports.ingress, `${counters[0]}/create`, {}).catch(() => false));
await Promise.all(counters.map((counter) => call(ports.ingress, `${counter}/create`, {})));

// `send` is the machine's handler, which answers with the snapshot once the event is applied.
const requests = counters.map((counter) => post(`${counter}/send`, { event: { type: "add" } }));
const figures = await runLoad({
  port: ports.ingress,
  seconds: Number(seconds),
  request: (n) => requests[n % activeActors],
});

const snapshots = await Promise.all(
  counters.map((counter) => call(ports.ingress, `${counter}/snapshot`, {})),
);
const counted = snapshots.reduce((sum, { context }) => sum + context.count, 0);
assert.equal(counted, figures.acknowledged, "Restate's counts differ from the acknowledged events");
console.log(JSON.stringify(figures));
