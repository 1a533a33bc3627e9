import { z } from "zod";
import { resource } from "./fields.ts";
import { operation } from "./operation.ts";
import { repositoryFields } from "./repository-fields.ts";

const { allowHosts } = repositoryFields.shape;

export const allow = operation({
  method: "POST",
  path: "/allow",
  scope: "admin",
  summary: "Let a repository's sandboxes reach more hosts, those that run included",
  reply: "json",
  input: z.strictObject({
    resource,
    hosts: allowHosts.describe("Entries to add to its allowHosts"),
    remove: z.boolean().optional().describe("Take them away instead"),
  }),
  output: z.object({ allowHosts: z.array(z.string()) }),
});
