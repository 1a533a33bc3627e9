// Makes a clean clone ready to run: `node scripts/setup.js [step...]`, all that Berth needs by default.
// This is JavaScript on Node alone, since it runs before anything is installed.
import { build } from "./setup/build.js";
import { installNpmPackages } from "./setup/npm-packages.js";
import { installRunsc } from "./setup/runsc.js";
import { installSearchTools } from "./setup/search-tools.js";
import { say } from "./setup/shell.js";
import { installSystemPackages } from "./setup/system-packages.js";
import { installTestBrowser } from "./setup/test-browser.js";
import { installTestGitea } from "./setup/test-gitea.js";
import { installTestToolchains } from "./setup/test-toolchains.js";

/** @type {Record<string, () => void | Promise<void>>} */
const steps = {
  system: installSystemPackages,
  runsc: installRunsc,
  search: installSearchTools,
  npm: installNpmPackages,
  build,
  "test-browser": installTestBrowser,
  "test-gitea": installTestGitea,
  "test-toolchains": installTestToolchains,
};
const usualSteps = Object.keys(steps).filter((name) => !name.startsWith("test-"));

try {
  const named = process.argv.slice(2);
  for (const name of named.length > 0 ? named : usualSteps) {
    const step = steps[name];
    if (!step) throw new Error(`"${name}" is not a step: ${Object.keys(steps).join(", ")}.`);
    await step();
  }
} catch (error) {
  say(error instanceof Error ? error.message : String(error));
  process.exitCode = 1;
}
