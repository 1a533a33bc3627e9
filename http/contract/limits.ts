/** Room for the longest command with every character escaped. */
export const maxBodyBytes = 512 * 1024;

/** The most that `/read` returns and `/write` takes: one JSON document should stay small. */
export const maxFileBytes = 512 * 1024;

export const maxCommandCharacters = 64_000;

/** Enough for most test suites, and short enough that a hung one is noticed. */
export const execTimeoutMs = 5 * 60_000;
export const maxExecTimeoutMs = 20 * 60_000;

/** What `/exec` keeps of each stream, half from its head and half from its tail. */
export const maxOutputCharacters = 100_000;

/** Well under the minute after which common proxies drop a silent connection. */
export const heartbeatMs = 15_000;

export const maxAllowedHosts = 200;

export const maxProvisioningTimeoutMs = 6 * 60 * 60_000;
