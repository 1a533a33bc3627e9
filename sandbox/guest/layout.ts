/** The name of the user that commands run as. */
export const sandboxUser = "berth";

/**
 * That user's uid and gid. Under a root server it also owns the layers on the host, so it comes
 * from a range that neither Debian nor systemd hands to accounts.
 */
export const sandboxUserId = 60_999;

/** Closed to commands: only the launcher and the agent may enter it. */
const service = "/run/berth";

/** Where things are, as seen inside a sandbox. */
export const guestPaths = {
  workspace: "/workspace",
  home: `/home/${sandboxUser}`,
  code: "/opt/berth",
  /** Runs a command on a terminal. */
  terminal: "/opt/berth/shell/terminal",
  caBundle: "/etc/ssl/certs/ca-certificates.crt",
  service,
  /** The host's sockets, read-only. */
  sockets: `${service}/sockets`,
  /** Holds the agent's start-up snapshot. */
  snapshot: `${service}/snapshot`,
  journal: `${service}/journal`,
  /** The pipes and script files of new shells, until the agent has opened them. */
  shells: `${service}/shells`,
  /** Where a new shell reports to the agent. */
  shellSocket: `${service}/shells/agent.sock`,
  /** One control group per command, inside gVisor's own kernel. */
  groups: `${service}/groups`,
} as const;

export const socketNames = { agent: "agent.sock", egress: "egress.sock" } as const;

/** The egress proxy's loopback port: below gVisor's ephemeral range, and no service's default. */
export const proxyPort = 15_128;

/** What each output pipe holds: the most that a pipe can be made to. */
export const pipeCapacityBytes = 1024 * 1024;
