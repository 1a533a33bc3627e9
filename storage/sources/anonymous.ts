import type { GitEnvironment } from "../git.ts";

/** Takes from git and git-lfs every way in which the server's user could have given them a name. */
export async function anonymousAccess(): Promise<GitEnvironment> {
  return {
    GIT_ALLOW_PROTOCOL: "git:http:https",
    GIT_ASKPASS: "",
    GIT_CONFIG_COUNT: undefined,
    GIT_CONFIG_GLOBAL: "/dev/null",
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_CONFIG_PARAMETERS: undefined,
    GIT_SSL_CERT: undefined,
    GIT_SSL_KEY: undefined,
    HOME: "/nonexistent",
    NETRC: undefined,
    SSH_ASKPASS: undefined,
    XDG_CONFIG_HOME: undefined,
  };
}
