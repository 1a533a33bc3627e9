import { BerthError } from "../../actors/error.ts";
import { type Client, createClient } from "../../http/client.ts";
import { liveServer, readAdminToken } from "./local-server.ts";
import { loadSettings, type SettingFlags } from "./settings/load.ts";
import { variable } from "./settings/variables.ts";

export interface Connection {
  client: Client;
  url: string;
  /** Where the server clones a slug from, as far as this side can know. */
  githubUrl: string;
}

/** `--data` always means the folder's own server. */
export function remoteUrl(flags: SettingFlags): string | undefined {
  return flags.data === undefined ? variable("BERTH_URL") : undefined;
}

/** The server at BERTH_URL, else that of the data folder. */
export async function connect(flags: SettingFlags): Promise<Connection> {
  // A command's own flag, such as --disk-budget-mb, may have the name of a server's setting.
  const { data, adminToken, githubUrl } = await loadSettings({
    config: flags.config,
    data: flags.data,
  });
  const url = remoteUrl(flags);
  const token = variable("BERTH_TOKEN");
  if (url && token) return { client: createClient({ url, token }), url, githubUrl };

  // The folder's token goes to the folder's own live server, and nowhere else.
  const local = liveServer(data);
  if (url && url.replace(/\/$/, "") !== local?.url) {
    throw new BerthError(
      "no-token",
      "BERTH_URL is set, but BERTH_TOKEN is not. Set it to one of that server's tokens.",
    );
  }
  if (!local) {
    throw new BerthError(
      "no-server",
      `No Berth server is running for ${data}. Start one with \`berth serve\`, name its folder with --data, or set BERTH_URL and BERTH_TOKEN.`,
    );
  }
  const isForElsewhere = !url && variable("BERTH_URL") !== undefined;
  const bearer = (isForElsewhere ? undefined : token) ?? adminToken ?? readAdminToken(data);
  if (!bearer) {
    throw new BerthError(
      "no-token",
      "The server was started with an admin token of its own. Set BERTH_TOKEN to it.",
    );
  }
  return {
    client: createClient({ url: local.url, token: bearer }),
    url: local.url,
    githubUrl: local.githubUrl,
  };
}
