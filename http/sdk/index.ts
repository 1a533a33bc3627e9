// `berth-runtime/client`
/// <reference lib="esnext.disposable" preserve="true" />
export * from "../client.ts";
export { type AttachOptions, Berth, type BerthOptions } from "./berth.ts";
export type { BreakerOptions } from "./breaker.ts";
export type { Checkpoint, Checkpoints } from "./checkpoints.ts";
export type { Command } from "./commands/command.ts";
export type { CommandEvent, ExecResult } from "./commands/output.ts";
export type { Patience } from "./connection.ts";
export type { FileEntry, Files } from "./files.ts";
export type { Notice } from "./notice.ts";
export type { FileChange, Watch } from "./watch.ts";
export type { ExecOptions, SpawnOptions, Workspace } from "./workspace.ts";
