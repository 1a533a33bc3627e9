// Makes a clean clone ready to run: `node scripts/setup.js [step...]`, every step by default.
// This is JavaScript on Node alone, since it runs before anything is installed.
import { build } from "./setup/build.js";
import { installNpmPackages } from "./setup/npm-packages.js";
import { installRunsc } from "./setup/runsc.js";
import { say } from "./setup/shell.js";
import { installSystemPackages } from "./setup/system-packages.js";

/** @type {Record<string, () => void | Promise<void>>} */
const steps = {
  system: installSystemPackages,
  runsc: installRunsc,
  npm: installNpmPackages,
  build,
};

try {
  const named = process.argv.slice(2);
  for (const name of named.length > 0 ? named : Object.keys(steps)) {
    const step = steps[name];
    if (!step) throw new Error(`"${name}" is not a step: ${Object.keys(steps).join(", ")}.`);
    await step();
  }
} catch (error) {
  say(error instanceof Error ? error.message : String(error));
  process.exitCode = 1;
}
