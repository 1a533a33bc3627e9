import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { chmod, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BerthError } from "../actors/error.ts";
import { AgentClient } from "./agent-client.ts";
import { AgentLink, sandboxStopped } from "./agent-link.ts";
import type { Limits, Sandbox, SandboxSpec } from "./contract.ts";
import type { Egress } from "./egress/egress.ts";
import { Refusals } from "./egress/refusals.ts";
import { ExecLedger } from "./exec-ledger.ts";
import { socketNames } from "./guest/layout.ts";
import {
  destroyContainers,
  findKernel,
  isContainerRunning,
  type Runsc,
  signalKernel,
  startContainer,
} from "./gvisor-runsc-driver.ts";
import { awaitStop, hasRunningChild } from "./host-processes.ts";
import { layerPaths, prepareLayer } from "./layer.ts";
import { createGroups } from "./limits/control-groups.ts";
import type { GroupParents } from "./limits/group-parents.ts";
import { LimitWatch } from "./limits/limit-watch.ts";
import { LimitedSandbox } from "./limits/limited-sandbox.ts";
import type { Roots } from "./roots/roots.ts";
import { Suspension } from "./suspension.ts";
import { listenInFolder } from "./unix-listener.ts";

/** What all sandboxes of a server share. */
export interface SandboxHost {
  runsc: Runsc;
  roots: Roots;
  egress: Egress;
  limits: Limits;
  groupParents: GroupParents;
}

/** Kept in the bundle, for the generation that adopts the sandbox. */
interface BundleRecord {
  spec: SandboxSpec;
  rootFolder: string;
}

const recordPath = (bundle: string): string => join(bundle, "sandbox.json");

const loggedTailLength = 2000;

const adoptionPollMs = 500;

/** Other calls on the layer wait behind this one, so a hung guest must not keep it. */
const bridgeWaitMs = 10_000;

/** The host's side of one sandbox, from its boot or adoption to its end. */
export class LiveSandbox {
  readonly client: Sandbox;
  readonly bundle: string;
  readonly #agent: AgentClient;
  readonly #watch: LimitWatch;
  readonly #link: AgentLink;
  readonly #suspension: Suspension;
  readonly #stopListening: (() => void)[] = [];
  readonly #refusals = new Refusals(() => this.spec.repository);
  #record: BundleRecord;

  private constructor(bundle: string, record: BundleRecord, limits: Limits) {
    const { layer } = record.spec;
    const { execIds } = layerPaths(layer);
    const isNew = !existsSync(execIds);
    const ledger = new ExecLedger(execIds);
    this.bundle = bundle;
    this.#record = record;
    this.#suspension = new Suspension({
      isQuiet: () => this.#agent.isQuiet(),
      suspend: () => {
        signalKernel(bundle, "SIGSTOP");
        this.#watch.stop();
      },
      isSpinning: () => hasRunningChild(findKernel(bundle) ?? 0),
      resume: () => {
        signalKernel(bundle, "SIGCONT");
        this.#watch.start();
      },
    });
    this.#link = new AgentLink(this.#suspension);
    this.#link.settled.then(this.#suspension.hold());
    this.#agent = new AgentClient(this.#link, ledger);
    const enforce = this.#agent.enforce.bind(this.#agent);
    this.#watch = new LimitWatch(
      { bundle, layer, isNew, enforce, kill: () => this.#kill() },
      limits,
    );
    this.#link.closed.then(() => this.#watch.stop());
    this.client = new LimitedSandbox(this.#agent, this.#watch, this.#refusals);
  }

  static async boot(
    { runsc, roots, egress, limits, groupParents }: SandboxHost,
    bundle: string,
    spec: SandboxSpec,
  ): Promise<LiveSandbox> {
    const root = await roots.open(spec);
    const sockets = join(bundle, "sockets");
    const { env, homeFiles, loopbackTargets } = egress.guestSettings(spec.allowHosts ?? []);
    await Promise.all([prepareLayer(spec.layer, homeFiles), mkdir(sockets, { recursive: true })]);
    await chmod(sockets, 0o755);
    const sandbox = new LiveSandbox(bundle, { spec, rootFolder: root.folder }, limits);
    try {
      sandbox.#save();
      createGroups(groupParents, bundle, limits);
      await sandbox.#listen(egress);
      const { layer, lowers = [] } = spec;
      const boot = { bundle, root, layer, lowers, sockets, env, loopbackTargets, limits };
      const { ended } = await startContainer(runsc, boot);
      ended.then(() => sandbox.#link.refuseCalls());
      await sandbox.#link.settled;
      if (!sandbox.isGone) {
        sandbox.#watch.start();
        return sandbox;
      }
      await sandbox.stop();
      const logged = (await ended).trim().slice(-loggedTailLength) || "it gave no reason";
      throw new BerthError(
        "sandbox-failed",
        `A sandbox did not boot (${logged}). Run \`berth doctor\`.`,
      );
    } catch (error) {
      await sandbox.stop();
      throw error;
    }
  }

  /** Takes over a sandbox that another generation booted. Its agent dials in by itself. */
  static async adopt({ egress, limits }: SandboxHost, bundle: string): Promise<LiveSandbox> {
    const sandbox = new LiveSandbox(
      bundle,
      JSON.parse(readFileSync(recordPath(bundle), "utf8")),
      limits,
    );
    await sandbox.#listen(egress);
    signalKernel(bundle, "SIGCONT");
    sandbox.#watch.start();
    return sandbox;
  }

  get spec(): SandboxSpec {
    return this.#record.spec;
  }

  get rootFolder(): string {
    return this.#record.rootFolder;
  }

  get isGone(): boolean {
    return this.#link.isClosed;
  }

  get memoryBytes(): number {
    return this.#watch.memoryBytes();
  }

  async isQuiet(): Promise<boolean> {
    return this.isGone || this.#suspension.isSuspended || this.#agent.isQuiet();
  }

  whileFrozen<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#suspension.freeze(async () => {
      const kernel = findKernel(this.bundle);
      if (!kernel) throw sandboxStopped();
      await awaitStop(kernel);
      return work();
    });
  }

  /** Resolves when the agent of an adopted sandbox has dialled in, or is known to be dead. */
  async awaitAgent(): Promise<void> {
    const watch = setInterval(() => {
      if (!isContainerRunning(this.bundle)) this.#link.refuseCalls();
    }, adoptionPollMs);
    await this.#link.settled;
    clearInterval(watch);
  }

  /** Applies to the connections that the sandbox makes from now on. */
  async setAllowHosts(egress: Egress, allowHosts: readonly string[] = []): Promise<void> {
    if (allowHosts.join() === (this.spec.allowHosts ?? []).join()) return;
    this.#record = { ...this.#record, spec: { ...this.spec, allowHosts } };
    this.#save();
    const bridged = this.#agent.bridge(egress.guestSettings(allowHosts).loopbackTargets);
    await Promise.race([bridged.catch(() => {}), sleep(bridgeWaitMs, undefined, { ref: false })]);
  }

  /** An orderly end writes back mapped files and times, which a doomed layer can do without. */
  async stop({ isDoomed = false } = {}): Promise<void> {
    const askToEnd = async (): Promise<void> => (isDoomed ? this.#kill() : this.#agent.shutDown());
    try {
      await destroyContainers(this.bundle, this.isGone ? undefined : askToEnd);
    } finally {
      this.#hangUp();
    }
  }

  /** Leaves the sandbox running. */
  release(): void {
    this.#link.isReleased = true;
    this.#hangUp();
  }

  #kill(): void {
    if (this.isGone) return;
    this.#link.refuseCalls();
    signalKernel(this.bundle, "SIGKILL");
  }

  #hangUp(): void {
    for (const stopListening of this.#stopListening.splice(0)) stopListening();
    this.#link.close();
  }

  async #listen(egress: Egress): Promise<void> {
    const sockets = join(this.bundle, "sockets");
    const proxy = egress.proxyFor({
      layer: this.spec.layer,
      allowHosts: () => this.spec.allowHosts ?? [],
      refusals: this.#refusals,
    });
    this.#stopListening.push(
      await listenInFolder(sockets, socketNames.egress, proxy, { allowHalfOpen: true }),
    );
    this.#stopListening.push(
      await listenInFolder(sockets, socketNames.agent, (socket) => this.#link.accept(socket)),
    );
  }

  #save(): void {
    const path = recordPath(this.bundle);
    writeFileSync(`${path}.draft`, JSON.stringify(this.#record));
    renameSync(`${path}.draft`, path);
  }
}
