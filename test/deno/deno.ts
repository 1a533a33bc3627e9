import { createRequire } from "node:module";

/** The binary of the `deno` package. Its install script only links this, and is not run. */
export const deno = createRequire(import.meta.url).resolve(
  `@deno/linux-${process.arch}-glibc/deno`,
);

export const denoEnv = { DENO_NO_UPDATE_CHECK: "1", NO_COLOR: "1" };
