import { hash } from "node:crypto";

/** A preview's place in a host name: `<port>-<site>`. */
export interface Label {
  port: number;
  /** Stands for one workspace, so the next one inherits no cookie, storage or service worker. */
  site: string;
}

/** Where `berth port` tells a remote server which host name the browser asked it for. */
export const relayHeader = "x-berth-preview-host";

const hostForm = /^(\d{1,5})-([0-9a-f]{20})\./;

export function siteOf(workspaceId: string): string {
  return hash("sha256", `preview ${workspaceId}`).slice(0, 20);
}

export function formatLabel({ port, site }: Label): string {
  return `${port}-${site}`;
}

/** Under any domain, so that no name which ever showed a preview can show the API. */
export function labelIn(host: string): Label | undefined {
  const [, port, site] = hostForm.exec(host.toLowerCase()) ?? [];
  return site ? { port: Number(port), site } : undefined;
}

export function originOf(label: Label, base: URL): string {
  return `${base.protocol}//${formatLabel(label)}.${base.host}`;
}

/** The origin that a browser is at. Only previews' own domains have one, on whatever port. */
export function originAt(host: string, label: Label, base: URL): string | undefined {
  const url = URL.parse(`http://${host}`);
  const isUnder = (domain: string): boolean => url?.hostname === `${formatLabel(label)}.${domain}`;
  if (isUnder(base.hostname) && base.hostname !== "localhost") return originOf(label, base);
  return isUnder("localhost") ? url?.origin : undefined;
}

/** A name under localhost leads to the server only where the client finds it on that same port. */
export function isOutOfReach(preview: URL, server: URL): boolean {
  const isHere = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]"].includes(server.hostname);
  return preview.hostname.endsWith(".localhost") && !(isHere && server.port === preview.port);
}
