import type { ClientRequest, IncomingMessage, RequestOptions, ServerResponse } from "node:http";
import type { Duplex, Readable } from "node:stream";
import type { Launch } from "./guest/command-wire.ts";
import type { FileQuery, FileWrite } from "./guest/files/calls.ts";
import type { LimitName } from "./guest/wire.ts";
import type { Processes } from "./processes.ts";

export type { FileQuery, LimitName };

/** What a sandbox is made of. Plain data. */
export interface SandboxSpec {
  /**
   * The folder that holds everything private to this sandbox: the writable layer, home, `/tmp`
   * and the command journal. It is made on first use, outlives the sandbox, and identifies it.
   */
  layer: string;
  /** The read-only trees below `/workspace`, topmost first. With none, it starts empty. */
  lowers?: readonly string[];
  /** The name by which a refusal says how to allow a host. */
  repository?: string;
  /** Hosts (`name`, `*.name` or `name:port`) to reach beside the package registries. */
  allowHosts?: readonly string[];
  /** A folder or an image archive, as given or as `toolchain` pinned it. The host's by default. */
  rootFileSystem?: string | null;
}

/** What the sandboxes on one root file system can run. */
export interface Toolchain {
  /** Names the root as it is now, and goes on naming that after an image's file is replaced. */
  rootFileSystem: string | null;
  /** Changes with the root, and with the versions of its node, npm, python, uv, cargo and go. */
  fingerprint: string;
  /** Those of `node`, `npm`, `python`, `pip`, `uv`, `cargo` and `go` that it has. */
  programs: string[];
}

export interface Command extends Pick<Launch, "stdin" | "terminal" | "isBackground" | "name"> {
  /** Bash, run in `/workspace`. Its stdin is closed by default. */
  command: string;
  /** Any text. A command whose id this layer has seen is joined, never started again. */
  execId: string;
  /** At this limit every process of the command dies, and it exits with 124. */
  timeoutMs?: number;
  env?: Readonly<Record<string, string>>;
  /** For Berth's own steps: a workspace that is over its disk limit must still be salvaged. */
  ignoresDiskLimit?: boolean;
}

/** A command's output from its first byte, in order, then exactly one `exit`. */
export type CommandEvent =
  | { type: "stdout" | "stderr"; data: Buffer }
  /** Stands where the journal's bound cut bytes from the middle of a stream. */
  | { type: "gap"; stream: "stdout" | "stderr"; bytes: number }
  /** With `limit` the command was killed there, and the last line of its stderr says so. */
  | { type: "exit"; exitCode: number; timedOut: boolean; limit?: LimitName };

/** What one sandbox may use, by the names of the settings. */
export interface Limits {
  sandboxMemoryMb: number;
  sandboxProcesses: number;
  sandboxDiskMb: number;
  /** With less than half of this free on the host, no layer may grow. */
  diskReserveMb: number;
}

export interface FileOptions {
  /** The path, with its symlinks resolved, must stay in this folder. `/workspace` by default. */
  root?: string;
}

export interface WriteOptions extends FileOptions, Pick<FileWrite, "mode" | "isArchive"> {
  /** For a thread's own write: refuses it while the layer is over its disk limit. */
  checksDiskLimit?: boolean;
}

/** Every call throws `sandbox-stopped` once its sandbox has ended or was let go. Wake it again. */
export interface Sandbox {
  /**
   * Starts at the first iteration. Leaving the iteration early, or aborting `signal`, stops
   * listening; the command goes on. Throws `bad-command` for what bash cannot hold, and
   * `exec-lost` when the outcome is unknown.
   */
  exec(command: Command, signal?: AbortSignal): AsyncIterable<CommandEvent>;
  /** Connects to a server on the sandbox's own loopback. Throws `port-closed`. */
  connect(port: number): Promise<Duplex>;
  readonly processes: Processes;
  /** Runs an empty command, unless a real one has run, so that the first real one is quick. */
  rehearse(): Promise<void>;
  /** Kills every process of a command, if it has any. */
  kill(execId: string): Promise<void>;
  /** How many commands run in the foreground, those of earlier generations included. */
  running(): Promise<number>;
  /** Streams a regular file, as the commands' user. Destroying the stream ends the read. */
  read(path: string, options?: FileOptions): Promise<Readable>;
  /** Writes a file as the commands' user, making its folders and keeping its mode. */
  write(path: string, content: Readable | Buffer, options?: WriteOptions): Promise<number>;
  /** Streams the agent's answer, which is the guest's word. Destroying the stream hangs up. */
  askFiles(query: FileQuery): Promise<Readable>;
}

export interface RunningSandbox {
  layer: string;
  lowers: readonly string[];
  memoryBytes: number;
}

/** Every sandbox of one data folder. Calls on one layer take effect in the order made. */
export interface Sandboxes {
  /** The layer's sandbox: the one that runs, whichever generation booted it, or a new one. */
  wake(spec: SandboxSpec): Promise<Sandbox>;
  /** The layer's sandbox, only if it runs. */
  find(layer: string): Promise<Sandbox | undefined>;
  /** Whether the layer has a sandbox that has booted and has not ended. */
  isRunning(layer: string): boolean;
  /** Whether no command and no background process runs on a layer. It boots nothing. */
  isQuiet(layer: string): Promise<boolean>;
  /** How many sandboxes are booting now. */
  booting(): number;
  /** The sandboxes that have processes on the host. */
  list(): Promise<RunningSandbox[]>;
  /** Clears away dead sandboxes, stray processes and control groups, and says what it did. */
  audit(): Promise<string[]>;
  /** Ends the sandbox and its mounts, with every write in the layer. Safe to repeat. */
  stop(layer: string): Promise<void>;
  /** Runs `work` while no system call is made on a layer. Its processes then go on. */
  whileFrozen<Result>(layer: string, work: () => Promise<Result>): Promise<Result>;
  /** Whether anything under a stopped layer's `/workspace` may differ from its snapshot. */
  isWritten(layer: string): Promise<boolean>;
  /** Deletes a folder, whatever a guest left in it, after stopping each sandbox that uses it. */
  remove(folder: string): Promise<void>;
  /** Unpacks an image if it is new. Throws `bad-root-file-system`. */
  toolchain(rootFileSystem: string | null): Promise<Toolchain>;
  /** Lets go of the sandboxes and leaves them running, for the next generation. */
  close(): Promise<void>;
}

/** One line of `berth doctor`. */
export interface HostCheck {
  name: string;
  status: "ok" | "warn" | "fail";
  detail: string;
  fix?: string;
}

/** The part of a pino logger that sandboxes use. */
export interface SandboxLog {
  info(facts: object, message: string): void;
  warn(facts: object, message: string): void;
}

/** A plain-HTTP request from the sandbox of `layer`, for a name under `berth.internal`. */
export interface DoorRequest {
  request: IncomingMessage;
  response: ServerResponse;
  url: URL;
  layer: string;
  /**
   * Sends the request's body to an address from the server's own settings, by the host's proxy and
   * authorities. It hangs up when the guest does.
   */
  callOut(url: URL, options: RequestOptions): Promise<ClientRequest>;
}

export interface SandboxesOptions {
  /** The sandboxes' own state folder, on the file system that holds the layers. */
  folder: string;
  /** The path of runsc. By default `.tools/bin/runsc` in the package, else the one on PATH. */
  runsc?: string;
  log?: SandboxLog;
  limits?: Partial<Limits>;
  serveDoor?(request: DoorRequest): Promise<void>;
  /** Where npm's configuration and the host's proxy are read from. `process.env` by default. */
  env?: NodeJS.ProcessEnv;
}
