import { besideHost } from "./beside-host.ts";
import type { Options, Row } from "./measure.ts";

export async function run(defer, options: Options): Promise<Row[]> {
  const { compare } = await besideHost(defer, options);
  const first = await compare("git status", 1);
  return [
    { name: "git-status-first", ...first },
    { name: "git-status", ...(await compare("git status", 21)) },
  ];
}
