import { z } from "zod";
import { operation } from "./operation.ts";
import { threadCall } from "./threads.ts";

export const preview = operation({
  method: "POST",
  path: "/preview",
  scope: "operator",
  summary: "Get the address of a workspace's port, with a link and a bearer that open it",
  reply: "json",
  input: threadCall.extend({
    port: z.int().min(1).max(65_535).describe("The port that a server listens on in the workspace"),
    path: z
      .string()
      .max(2048)
      .startsWith("/", { error: "must start with /" })
      .default("/")
      .describe("The page that the link leads to"),
  }),
  output: z.object({
    url: z.string().describe("The preview's origin. It stays the same while the workspace lives"),
    link: z.string().describe("Signs a browser in to this preview"),
    linkExpiresAt: z.iso.datetime(),
    token: z.string().describe("A bearer for this preview, and for nothing else"),
    expiresAt: z.iso.datetime().describe("When the token ends"),
  }),
});
