import type { Duplex } from "node:stream";
import { BerthError } from "../../actors/error.ts";
import type { BindingContext, Thread } from "../../machines/binding/context.ts";
import type { Workspace } from "../../machines/repository.ts";
import type { Services } from "../../workers/services.ts";
import { addressOf, threadsPerPage } from "../../workers/threads/binding-actors.ts";
import { type Label, siteOf } from "./address.ts";

/** One that is forgotten is looked up again. */
const maxKnownSites = 1000;

/** Finds the workspace behind a preview's label, and connects to its port. */
export class Ports {
  readonly #services: Services;
  readonly #threads = new Map<string, Thread>();

  constructor(services: Services) {
    this.#services = services;
  }

  remember(site: string, { resource, threadKey }: Thread): void {
    if (this.#threads.size >= maxKnownSites) this.#threads.clear();
    this.#threads.set(site, { resource, threadKey });
  }

  /** It counts as a use of the thread, but an open connection holds neither slot nor workspace. */
  async connect({ site, port }: Label): Promise<Duplex> {
    const { bindings, runner } = this.#services;
    const thread = this.#threads.get(site) ?? (await this.#search(site));
    // A sandbox that booted now would have no server, and a tab that retries would keep it awake.
    if (!runner.gate.isRunning(await this.#workspace(thread, site))) {
      const message = "The workspace's sandbox has stopped, and its servers with it.";
      throw new BerthError("port-closed", `${message} Start the one on port ${port} again.`);
    }
    const { sandbox, leave } = await bindings.enter(thread, "file");
    try {
      // An attach may have replaced the workspace meanwhile.
      await this.#workspace(thread, site);
      return await sandbox.connect(port);
    } finally {
      leave();
    }
  }

  async #workspace(thread: Thread, site: string): Promise<Workspace> {
    const view = await this.#services.actors.get<BindingContext>(addressOf(thread));
    const workspace = view?.context.workspace;
    if (workspace && siteOf(workspace.id) === site) return workspace;
    throw gone();
  }

  async #search(site: string): Promise<Thread> {
    for (let after: string | undefined; ; ) {
      const views = await this.#services.bindings.page({ tag: "holding", after });
      const found = views.find(({ context }) => siteOf(context.workspace?.id ?? "") === site);
      if (found) {
        this.remember(site, found.context);
        return this.#threads.get(site) as Thread;
      }
      if (views.length < threadsPerPage) throw gone();
      after = views.at(-1)?.id;
    }
  }
}

function gone(): BerthError {
  const message = "This preview's workspace is gone. `berth port` gives the thread's new address.";
  return new BerthError("preview-gone", message);
}
