import { z } from "zod";

const minute = 60_000;
const lifetime = z
  .int()
  .min(1000)
  .max(30 * 24 * 60 * minute);

const domainUrl = /^https?:\/\/([a-z0-9-]+\.)*[a-z][a-z0-9-]*(:\d{1,5})?\/?$/i;

export const previewSettings = {
  previewUrl: z
    .string()
    .refine((text) => domainUrl.test(text) && URL.canParse(text), {
      error: "must look like https://preview.example.com: a domain, with no * and no path",
    })
    .optional()
    .describe("The domain whose subdomains are the previews; localhost by default"),
  previewLinkMs: lifetime.default(5 * minute).describe("How long a preview's link lets one in"),
  previewSessionMs: lifetime
    .default(12 * 60 * minute)
    .describe("How long a preview's cookie and bearer last"),
};
