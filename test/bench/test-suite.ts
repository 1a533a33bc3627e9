import { besideHost } from "./beside-host.ts";
import type { Options, Row } from "./measure.ts";

/** Those of Berth's own tests that need no gVisor, Redis or mount, and so run in a sandbox too. */
const ownTests = [
  "test/machines/",
  "test/capacity/admission",
  "test/repositories/install-scope",
  "test/residents/healing",
  "test/sandbox/egress-policy",
  "test/sources/decide-source",
  "test/threads/binding-context",
  "test/threads/decisions",
  "test/threads/slots",
  "test/toolchains/detect",
];

export async function run(defer, options: Options): Promise<Row[]> {
  const { commands, compare } = await besideHost(defer, options);
  const usual = options.repository ? commands.test : `npx vitest run ${ownTests.join(" ")}`;
  const figures = await compare(options.command ?? usual, 3);
  return [{ name: "test-suite", ...figures, target: { atMost: 1.5 } }];
}
