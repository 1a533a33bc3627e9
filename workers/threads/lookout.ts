import { reconfigured } from "../../machines/binding/context.ts";
import type { Sighting } from "../../machines/binding/decide-removal.ts";
import { decideStop, type StopDecision } from "../../machines/binding/decide-stop.ts";
import type { Held, News, Rest } from "../../machines/binding/steps.ts";
import type { Workspace } from "../../machines/repository.ts";
import { policyOf, type ThreadPorts } from "./options.ts";
import type { Slots } from "./slots.ts";

/** Tells a binding what it cannot know by itself: its last use, what runs, today's settings. */
export class Lookout {
  readonly #ports: ThreadPorts;
  readonly #slots: Slots;
  readonly #recovered: () => Promise<void>;

  constructor(ports: ThreadPorts, slots: Slots, recovered: () => Promise<void>) {
    this.#ports = ports;
    this.#slots = slots;
    this.#recovered = recovered;
  }

  /** A workspace outlives whatever becomes of its repository's record. */
  async current(workspace: Workspace): Promise<Workspace> {
    const { repository } = workspace;
    const latest = await this.#ports.residents
      .repository(repository.resource)
      .catch(() => repository);
    return reconfigured(workspace, latest);
  }

  async news(held: Held): Promise<News> {
    await this.#recovered();
    const { repository } = await this.current(held.workspace);
    return { usedAt: this.#slots.usedAt(held), policy: policyOf(this.#ports.options, repository) };
  }

  /** A forced removal asks the sandbox nothing, since it may be the sandbox that hangs. */
  async inspect(held: Held & { isForced: boolean }): Promise<News & Sighting> {
    const { gate } = this.#ports.runner;
    const activity = held.isForced ? "unknown" : await gate.activity(held.workspace);
    return { ...(await this.news(held)), activity, isLost: gate.isLost(held.workspace) };
  }

  async stopSandbox(rest: Rest): Promise<News & { decision: StopDecision }> {
    const { runner, clock } = this.#ports;
    const news = await this.news(rest);
    const seen = await runner.gate.activity(rest.workspace);
    // A call that came and went meanwhile may have left something running.
    const activity = this.#slots.usedAt(rest) === news.usedAt ? seen : "busy";
    const idleMs = clock.now() - Math.max(rest.usedAt, news.usedAt ?? 0);
    const decision = decideStop(rest.urgency, activity, idleMs, news.policy);
    this.#slots.noteSandbox(rest, decision === "stay");
    if (decision === "stop") await runner.gate.stop(rest.workspace);
    return { ...news, usedAt: activity === "busy" ? clock.now() : news.usedAt, decision };
  }
}
