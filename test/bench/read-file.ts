import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createReadStream, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { get } from "node:http";
import { join } from "node:path";
import { startBerth } from "../support/berth.ts";
import { makeRepository, scratch } from "../support/repository.ts";
import { type Row, sideBySide, timed } from "./measure.ts";

const source = "export const answer = 42; // 32\n".repeat(512);
const largeBytes = 128 * 1024 * 1024;

export async function run(defer): Promise<Row[]> {
  const berth = await startBerth({ env: { BERTH_SPARES: "0" } });
  defer(berth.stop);
  const repository = makeRepository({ "source.js": source });
  const thread = await berth.attached(await berth.onboard(repository.path));
  const [small, large] = [join(repository.path, "source.js"), join(scratch(), "large.bin")];
  writeFileSync(large, randomBytes(largeBytes));
  const largeCall = { ...thread.call, path: "large.bin" };
  await berth.client.upload({ ...largeCall, content: createReadStream(large) });
  const served = await serveFiles(defer, { small, large });

  const hundredTimes = (read: () => Promise<string>) => async () => {
    const samples = [];
    while (samples.length < 100)
      samples.push(await timed(async () => assert.equal(await read(), source)));
    return samples;
  };
  const [inBerth, overHttp, onHost] = await sideBySide(
    5,
    hundredTimes(async () => (await thread.read("source.js")).content),
    hundredTimes(async () => Buffer.concat(await (await served("small")).toArray()).toString()),
    hundredTimes(() => readFile(small, "utf8")),
  );

  const speedOf = (open) => async () => {
    let bytes = 0;
    const ms = await timed(async () => {
      for await (const chunk of await open()) bytes += chunk.length;
    });
    assert.equal(bytes, largeBytes);
    return bytes / 1000 / ms;
  };
  const [download, fromServer] = await sideBySide(
    5,
    speedOf(() => berth.client.download(largeCall)),
    speedOf(() => served("large")),
  );

  const baselineName = "a bare Node file server on the host";
  return [
    { name: "read-file", unit: "ms", berth: inBerth, baseline: overHttp, baselineName },
    {
      name: "read-file-direct",
      unit: "ms",
      berth: inBerth,
      baseline: onHost,
      baselineName: "fs.readFile on the host",
    },
    { name: "read-file-large", unit: "MB/s", berth: download, baseline: fromServer, baselineName },
  ];
}

/** In a process of its own, as Berth is. */
async function serveFiles(defer, files: { small: string; large: string }) {
  const program = `
    const [, small, large] = process.argv;
    const server = http.createServer(({ url }, response) => {
      if (url === "/small") response.end(fs.readFileSync(small));
      else fs.createReadStream(large, { highWaterMark: 256 * 1024 }).pipe(response);
    });
    server.listen(0, "127.0.0.1", () => console.log("%s", server.address().port));`;
  const server = spawn(process.execPath, ["--eval", program, files.small, files.large]);
  defer(() => server.kill());
  const port = Number(await once(server.stdout, "data"));
  return async (name: keyof typeof files) =>
    (await once(get({ host: "127.0.0.1", port, path: `/${name}` }), "response"))[0];
}
