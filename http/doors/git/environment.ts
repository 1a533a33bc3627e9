import { remoteOf } from "../../../workers/forge/remote.ts";
import { asUrl, doorUrl } from "../../../workers/runner/in-guest/door-url.ts";
import type { Visitor } from "../door.ts";

const door = doorUrl("");

/**
 * Leads git to the door for the repository and its allowed sources. A checkout's own configuration
 * keeps the real URLs, so relative submodules resolve, and no file holds the bearer.
 */
export function gitEnvironment(
  bearer: string,
  { binding, workspace }: Visitor,
): Record<string, string> {
  const { url, allowSources } = workspace.repository;
  const formerUrl = binding.workspace?.repository.url ?? url;
  const allowed = allowSources.filter((entry) => !entry.startsWith("!"));
  const rewrite = (how: string, starts: string[]): string[] =>
    [...new Set(starts)].map((start) => `url.${doorUrl(start)}.${how}=${start}`);
  const settings = [
    `http.${door}.extraHeader=Authorization: Bearer ${bearer}`,
    // The door is silent while it waits for the forge, and has a limit of its own for that.
    `lfs.${door}.activityTimeout=0`,
    `lfs.${door}.locksVerify=false`,
    // What is fetched stays a pack, since a salvage takes loose objects for the thread's work.
    "fetch.unpackLimit=1",
    ...rewrite("insteadOf", [url, ...allowed].flatMap(spellings)),
    ...(formerUrl === url ? [] : [`url.${doorUrl(url)}.insteadOf=${asUrl(formerUrl)}`]),
    // So a push to a neighbour on the forge is told why it fails.
    ...rewrite("pushInsteadOf", url.match(/^(\w+:\/\/[^/]+\/|[^/:]+:(?!\/\/))/)?.slice(1) ?? []),
  ];
  // What `git -c` sets. A command's own GIT_CONFIG_COUNT does not displace it.
  const quoted = settings.map((setting) => `'${setting.replaceAll("'", "'\\''")}'`);
  return { GIT_CONFIG_PARAMETERS: quoted.join(" ") };
}

/** How the URLs begin that an entry stands for: as written, and over HTTPS and SSH. */
function spellings(entry: string): string[] {
  const written = entry.replace(/(?<=\/)\*$|(?<!\/)\.git\/?$/, "");
  const remote = remoteOf(written);
  if (!remote) {
    const path = entry.replace(/^file:\/\/|(?<=\/)\*$/g, "");
    return [path, asUrl(path)];
  }
  const { hostname } = remote;
  const path = [...remote.path, ...(entry.endsWith("/*") ? [""] : [])].join("/");
  const roots = [`https://${hostname}/`, `git@${hostname}:`, `ssh://git@${hostname}/`];
  return [written, ...roots.map((root) => root + path)];
}
