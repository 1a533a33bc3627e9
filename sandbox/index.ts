export type * from "./contract.ts";
export { loopbackUrlOf } from "./egress/door-urls.ts";
export { sandboxUser } from "./guest/layout.ts";
export { findRunsc } from "./gvisor-runsc-driver.ts";
export { checkSandboxHost } from "./host-checks.ts";
export { measureFolders, megabyte, readDisk } from "./limits/disk-use.ts";
export { fullest, type MemoryUse, readMemoryBounds } from "./limits/host-memory.ts";
export { berthNode } from "./roots/layout.ts";
export { openSandboxes, stopAllSandboxes } from "./state-folder.ts";
