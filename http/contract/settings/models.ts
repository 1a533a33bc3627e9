import { z } from "zod";
import { token } from "./kinds.ts";

const baseUrl = (usual: string, description: string) =>
  z
    .url({ protocol: /^https?$/, error: `must look like ${usual}` })
    .regex(/^[^@?#]*$/, { error: "must hold no login and no query. The key has its own setting" })
    .default(usual)
    .describe(description);

/** A provider's door is open if it has a key. */
export const modelSettings = {
  anthropicKey: token("The key that the model door adds to Anthropic-style calls"),
  anthropicUrl: baseUrl("https://api.anthropic.com", "Where Anthropic-style calls go"),
  openaiKey: token("The key that the model door adds to OpenAI-style calls"),
  openaiUrl: baseUrl("https://api.openai.com/v1", "Where OpenAI-style calls go"),
};
