export interface UpkeepRow {
  resource: string;
  threadKey: string;
  action: "evicted" | "kept" | "stopped" | "removed";
  reason: string;
  salvaged?: string;
}

/** Passes over many threads at once. */
export class Upkeep {
  async sweep(_resource?: string): Promise<UpkeepRow[]> {
    return [];
  }
  /** `isOrdered`: an admin asked, so a thread's recent use does not keep its workspace. */
  async reclaim(_resource: string, _options: { isOrdered?: boolean } = {}): Promise<UpkeepRow[]> {
    return [];
  }
  async relieve(): Promise<UpkeepRow[]> {
    return [];
  }
  async audit(): Promise<UpkeepRow[]> {
    return [];
  }
  async stopSandboxes(_resource: string): Promise<UpkeepRow[]> {
    return [];
  }
  async reconfigure(_resource: string): Promise<void> {}
  async backdate(_resource: string, _threadKey: string, _ms: number): Promise<void> {}
  async purge(
    _resource: string,
    _prefix: string,
  ): Promise<{ purged: string[]; keptLive: string[] }> {
    return { purged: [], keptLive: [] };
  }
}
