import { z } from "zod";

const url = z.string().nullish();

/** What Berth reads of a delivery. GitHub and Gitea agree on it. */
const payload = z.object({
  action: z.string().nullish(),
  repository: z.object({ clone_url: url, ssh_url: url, html_url: url }).nullish(),
});

/** A forge calls this, with a signature in place of a bearer, so the client does not offer it. */
export const webhook = {
  method: "POST",
  path: "/webhook",
  summary:
    "Take a signed delivery from GitHub or Gitea, and refresh the repositories that it names",
  /** GitHub sends nothing over 25 MB. */
  maxBodyBytes: 25 * 1024 * 1024,
  headers: z.object({
    "X-Hub-Signature-256": z.string().describe("sha256=, then the body's HMAC under webhookSecret"),
    "X-GitHub-Event": z.string().describe("push, delete or pull_request. Others change nothing"),
  }),
  payload,
  form: z.object({ payload: z.string().describe("The same document, as JSON") }),
  output: z.object({ event: z.string(), refreshing: z.array(z.string()) }),
};

export interface Delivery {
  event: string;
  payload: z.output<typeof payload>;
}
