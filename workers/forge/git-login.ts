import type { Login } from "./forge.ts";

/** `printf` is built into the shell, so the password is in no command line. */
const answering = `!f() {
  test "$1" != get || printf 'username=%s\\npassword=%s\\n' "$FORGE_USERNAME" "$FORGE_PASSWORD"
}; f`;

const refusing = `!f() {
  test "$1" != get || { printf '%s\\n' "$FORGE_REFUSAL" >&2; echo quit=1; }
}; f`;

/**
 * Variables that give git a credential helper for one origin. Git asks it anew for each origin
 * that a redirect, a submodule or an LFS setting leads to, whereas a header would go to them all.
 */
export function loginEnvironment(login: Login): Record<string, string> {
  const key = `credential.${login.origin}.helper`;
  const first = Number(process.env.GIT_CONFIG_COUNT) || 0;
  return {
    GIT_CONFIG_COUNT: String(first + 2),
    // An empty helper turns off the host's own, which would be handed the password to store.
    [`GIT_CONFIG_KEY_${first}`]: key,
    [`GIT_CONFIG_VALUE_${first}`]: "",
    [`GIT_CONFIG_KEY_${first + 1}`]: key,
    [`GIT_CONFIG_VALUE_${first + 1}`]: "refusal" in login ? refusing : answering,
    ...("refusal" in login
      ? { FORGE_REFUSAL: login.refusal }
      : { FORGE_USERNAME: login.username, FORGE_PASSWORD: login.password }),
  };
}
