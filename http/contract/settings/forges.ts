import { z } from "zod";
import { path, secret, token } from "./kinds.ts";

const entryForm = /^(?:(https?):\/\/)?([\w.-]+(?::\d{1,5})?)\/?=(?:([^:]+):)?([!-~]+)$/i;

/** Its complaints quote nothing, since any part of the text may be a token. */
const gitTokens = secret("Tokens for other git hosts, as host=token or host=user:token")
  .transform((text, context) =>
    text
      .split(/[\s,]+/)
      .filter(Boolean)
      .map((entry, index) => {
        const [, scheme = "https", host, username = "oauth2", password] =
          entryForm.exec(entry) ?? [];
        const origin = host && URL.parse(`${scheme}://${host}`)?.origin;
        if (origin && password) return { origin, username, password };
        context.addIssue(
          `must list host=token or host=user:token, and entry ${index + 1} is neither`,
        );
        return z.NEVER;
      }),
  )
  .optional();

export const forgeSettings = {
  githubUrl: z
    .url()
    .default("https://github.com")
    .describe("GitHub, or your GitHub Enterprise: where a bare owner/name is cloned"),
  githubAppId: z
    .string()
    .regex(/^[\w.]+$/, { error: "must be the App ID or the Client ID from the App's settings" })
    .optional()
    .describe("The GitHub App that reads and pushes to repositories"),
  githubAppKeyFile: path("The file of the GitHub App's private key").optional(),
  githubAppKey: secret("The GitHub App's private key itself").optional(),
  githubToken: token("A token for GitHub, where the App is not installed"),
  giteaUrl: z
    .url({ protocol: /^https?$/, error: "must look like https://gitea.example.com" })
    .regex(/^[^@?#]*$/, { error: "must be the server's address alone. The token is giteaToken" })
    .optional()
    .describe("Your Gitea server"),
  giteaToken: token("A token for that Gitea"),
  gitTokens,
  sshKeyFile: path("The private key for git over SSH").optional(),
  sshKnownHostsFile: path("The only SSH host keys to trust").optional(),
  webhookSecret: secret("What signs the forge's webhooks").optional(),
};
