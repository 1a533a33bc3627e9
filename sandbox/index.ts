export type * from "./contract.ts";
export { sandboxUser } from "./guest/layout.ts";
export { findRunsc } from "./gvisor-runsc-driver.ts";
export { checkSandboxHost } from "./host-checks.ts";
export { openSandboxes, stopAllSandboxes } from "./state-folder.ts";
