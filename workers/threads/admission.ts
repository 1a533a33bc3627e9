import { toFailure } from "../../actors/error.ts";
import type { Thread } from "../../machines/binding/context.ts";
import type { Repository, Workspace } from "../../machines/repository.ts";
import { type BindingActors, type BindingView, isSettled } from "./binding-actors.ts";
import type { Why } from "./occupant.ts";
import type { ThreadPorts } from "./options.ts";
import type { Leave, Slots } from "./slots.ts";

/** How often a command that no caller listens to is asked whether it has ended. */
const commandPollMs = 500;

/** Lets work in when there is a slot, memory and disk for it, and makes room where it can. */
export class Admission {
  readonly #ports: ThreadPorts;
  readonly #actors: BindingActors;
  readonly #slots: Slots;
  readonly #relieve: (repository: Repository) => Promise<unknown>;
  #recovered: Promise<void> | undefined;

  constructor(
    ports: ThreadPorts,
    actors: BindingActors,
    slots: Slots,
    relieve: (repository: Repository) => Promise<unknown>,
  ) {
    this.#ports = ports;
    this.#actors = actors;
    this.#slots = slots;
    this.#relieve = relieve;
  }

  /** Resolves once the slots show what the last generation left at work. */
  recovered(): Promise<void> {
    this.#recovered ??= this.#recover().catch((error) => {
      this.#recovered = undefined;
      throw error;
    });
    return this.#recovered;
  }

  async take(thread: Thread, resident: number, why: Why): Promise<Leave> {
    await this.recovered();
    return this.#slots.take(thread, resident, why);
  }

  /** A slot on the thread's own resident or, if it has none that exists, on the least loaded. */
  async place(
    thread: Thread,
    placed: number | null,
    why: Why,
  ): Promise<{ resident: number; leave: Leave }> {
    const residents = await this.#ports.residents.numbers(thread.resource);
    await this.recovered();
    // No wait may come between the choice and the taking, or a burst would choose alike.
    const resident =
      placed !== null && residents.includes(placed)
        ? placed
        : this.#slots.leastLoaded(thread.resource, residents);
    return { resident, leave: await this.#slots.take(thread, resident, why) };
  }

  async admitWorkspace(repository: Repository): Promise<void> {
    const admit = (): Promise<void> => this.#ports.runner.capacity.admitAttach(repository);
    await this.#withMemory(admit).catch(async (error) => {
      if (toFailure(error).code !== "disk-pressure") throw error;
      await this.#relieve(repository);
      await admit();
    });
  }

  admitCommand(): Promise<void> {
    return this.#withMemory(async () => this.#ports.runner.capacity.admitCommand());
  }

  /** Counts a thread's sandbox as running, and stops the idlest if there are then too many. */
  noteAwake(thread: Thread, resident: number): void {
    this.#slots.noteSandbox(thread, true);
    for (const idlest of this.#slots.takeSurplus(thread.resource, resident)) {
      // Its own timer stops it later, if this does not.
      this.#actors.rest(idlest, "crowded").catch(() => {});
    }
  }

  /** Keeps a slot until no command runs in the workspace. */
  async leaveAfterCommands(workspace: Workspace, leave: Leave): Promise<void> {
    const { runner, clock } = this.#ports;
    while (await runner.gate.isBusy(workspace).catch(() => false)) {
      await new Promise<void>((resume) => clock.after(commandPollMs, resume));
    }
    leave();
  }

  /** Spares go first, since no thread misses them. */
  async #withMemory(admit: () => Promise<void>): Promise<void> {
    const admitAfter = (free: () => Promise<unknown>) => async (error: unknown) => {
      if (toFailure(error).code !== "memory-pressure") throw error;
      await free();
      await admit();
    };
    await admit()
      .catch(admitAfter(() => this.#ports.runner.shedSpares()))
      .catch(admitAfter(() => this.#stopUnused()));
  }

  #stopUnused(): Promise<unknown> {
    const unused = this.#slots.takeUnused();
    return Promise.all(unused.map((thread) => this.#actors.rest(thread, "crowded")));
  }

  async #recover(): Promise<void> {
    for await (const view of this.#actors.scan({ tag: "holding" })) this.#resume(view);
  }

  /** When an awake thread was last called is not on record, so it counts as called just now. */
  #resume(view: BindingView): void {
    const { context, tags } = view;
    const { workspace, resident, call } = context;
    this.#slots.note(context);
    if (!workspace || resident === null) return;
    if (!isSettled(view)) {
      const leave = call?.type === "attach" ? this.#slots.hold(context, resident, "attach") : null;
      const follow = async (): Promise<void> => {
        const binding = (await this.#actors.settled(context))?.context ?? context;
        this.#slots.note(binding);
        if (binding.workspace) this.noteAwake(binding, resident);
      };
      follow()
        .catch(() => {})
        .finally(leave);
    } else if (tags.includes("awake") || tags.includes("stopping")) {
      void this.leaveAfterCommands(workspace, this.#slots.hold(context, resident, "command"));
      this.#slots.noteSandbox(context, true);
    }
  }
}
