export const gitDoorHost = "git.berth.internal";

/**
 * Where the git door answers for a URL or a path. It simply follows the door's address, so this
 * also holds for a URL's beginning, which is what git's `insteadOf` replaces.
 */
export function doorUrl(url: string): string {
  const escaped = encodeURI(url).replace(
    /[=?#']/g,
    (sign) => `%${sign.charCodeAt(0).toString(16)}`,
  );
  return `http://${gitDoorHost}/${escaped}`;
}

/** `git clone` looks for a plain path on its own disk, before any `insteadOf` can lead it away. */
export function asUrl(urlOrPath: string): string {
  return urlOrPath.startsWith("/") ? `file://${urlOrPath}` : urlOrPath;
}
