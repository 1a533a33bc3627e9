import { installSystemPackages } from "./system-packages.js";

/** The browser in which the tests open previews. Only `test:long` asks for it. */
export function installTestBrowser() {
  installSystemPackages({ chromium: ["chromium"] });
}
