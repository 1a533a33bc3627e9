import { closeSync } from "node:fs";
import { Audience } from "./audience.ts";
import { takesInput } from "./command-script.ts";
import { type Launch, listedCommandCharacters, type ProcessInfo } from "./command-wire.ts";
import { saveResult } from "./journal.ts";
import { enforceProcessLimit, setProcessLimit, takeBackgroundLimit } from "./limit-guard.ts";
import type { OutputPipe } from "./output-pipe.ts";
import type { ProcessGroup } from "./process-group.ts";
import type { Shell } from "./shell.ts";
import { returnShell, takeShell } from "./shell-pool.ts";
import { Stdin } from "./stdin.ts";
import { encodeMessage, killedExitCode } from "./wire.ts";

/** What `timeout` exits with. */
const timedOutExitCode = 124;

/** How long a signalled command's processes may take to follow its bash. */
const windDown = { limitMs: 10_000, pollMs: 50 };

/** Bash takes this exit only after its program has, and its background jobs ignore the signal. */
const interruptedExitCode = 130;

export interface Ending {
  exitCode: number;
  /** Holds whatever the command left running. */
  leftovers?: ProcessGroup;
}

/** One running command. */
export class Execution {
  /** Resolves when the result is in the journal and on its way to the listeners. */
  readonly finished: Promise<Ending>;
  readonly launch: Launch;
  readonly audience: Audience;
  readonly stdin: Stdin | undefined;
  readonly #started: Promise<{ shell: Shell; exitCode: Promise<number> }>;
  readonly #startedAt = Date.now();
  #pipes: OutputPipe[] = [];
  #hasExited = false;
  /** Its own status may then be a hang-up's, which stopped processes get when a neighbour dies. */
  #wasKilled = false;
  #wasSignalled = false;

  constructor(id: string, launch: Launch) {
    const { bounds, stdin, terminal, isBackground } = launch;
    const holdBack = (isCongested: boolean): void => {
      for (const pipe of this.#pipes) pipe.setPaused(isCongested);
    };
    setProcessLimit(bounds.processes);
    this.launch = launch;
    // A server must not stall because somebody pages through its log.
    this.audience = new Audience(isBackground && !terminal ? undefined : holdBack);
    const whole = typeof stdin === "string" ? stdin : undefined;
    this.stdin = takesInput(launch) ? new Stdin(terminal !== undefined, whole) : undefined;
    this.#started = this.#start();
    this.finished = this.#supervise(id);
  }

  describe(): ProcessInfo {
    const { name = "", command, isBackground = false, terminal } = this.launch;
    return {
      name,
      command: command.slice(0, listedCommandCharacters),
      state: "running",
      background: isBackground,
      terminal: terminal !== undefined,
      startedAt: this.#startedAt,
      written: this.audience.transcript.written,
      stdinOffset: this.stdin?.offset ?? 0,
    };
  }

  async kill(): Promise<void> {
    const { shell } = await this.#started;
    // After the exit, the group may be another command's.
    if (!this.#hasExited) {
      this.#wasKilled = true;
      void shell.group.kill();
    }
    const { leftovers } = await this.finished;
    await leftovers?.kill();
  }

  async signal(name: NodeJS.Signals): Promise<void> {
    const { shell } = await this.#started;
    if (this.#hasExited) return;
    this.#wasSignalled = true;
    shell.signal(name);
  }

  /** A waiting shell is the commands' user's own, so `pkill bash` may have taken it. */
  async #start(): Promise<{ shell: Shell; exitCode: Promise<number> }> {
    for (;;) {
      const shell = await takeShell();
      const { stdout, stderr } = shell.pipes;
      this.#pipes = [stdout, stderr];
      stdout.listen((data) => this.audience.publish("stdout", data));
      stderr.listen((data) => this.audience.publish("stderr", data));
      const input = this.stdin && shell.openStdin();
      const isDeaf = this.stdin && input === undefined;
      const command = isDeaf ? "echo berth: stdin failed to open >&2; exit 126" : undefined;
      const started = await shell.start({ ...this.launch, ...(command && { command }) });
      if (!started) {
        if (input !== undefined) closeSync(input);
        continue;
      }
      if (input !== undefined) this.stdin?.connect(input);
      shell.group.hasCommand = true;
      return { shell, ...started };
    }
  }

  async #supervise(id: string): Promise<Ending> {
    const { shell, exitCode: exited } = await this.#started;
    const { timeoutMs } = this.launch;
    let timedOut = false;
    const expire = (): void => {
      timedOut = true;
      this.kill();
    };
    const limit = timeoutMs === undefined ? undefined : setTimeout(expire, timeoutMs);
    const ownCode = await exited;
    if (this.#wasSignalled && ownCode > 128 && ownCode !== interruptedExitCode)
      await awaitLeftovers(shell);
    this.#hasExited = true;
    clearTimeout(limit);
    this.stdin?.close();
    const { group } = shell;
    // A command that gave up on a failed fork has left the processes that it did get.
    if (ownCode !== 0) await enforceProcessLimit();
    await group.killing;
    const isReusable = await shell.finish();
    group.hasCommand = false;
    this.#pipes = [];

    const wasKilled = this.#wasKilled || group.limit !== undefined;
    const exitCode = timedOut ? timedOutExitCode : wasKilled ? killedExitCode : ownCode;
    const exit = encodeMessage({
      type: "exit",
      exitCode,
      timedOut,
      limit: group.limit,
      backgroundLimit: takeBackgroundLimit(),
      stderrBytes: this.audience.transcript.written.stderr,
    });
    try {
      saveResult(id, [...this.audience.transcript.frames(), exit]);
    } catch (error) {
      // A full disk costs a later replay, and must not cost the listeners their result too.
      console.error(error);
    }
    this.audience.dismiss(exit);
    if (isReusable) returnShell(shell);
    return { exitCode, leftovers: isReusable ? undefined : group };
  }
}

/** Bash dies of a signal at once, while the program that it waited for may be handling it. */
async function awaitLeftovers(shell: Shell): Promise<void> {
  for (
    const deadline = Date.now() + windDown.limitMs;
    Date.now() < deadline && shell.hasLeftovers();
  ) {
    await new Promise((resolve) => setTimeout(resolve, windDown.pollMs));
  }
}
