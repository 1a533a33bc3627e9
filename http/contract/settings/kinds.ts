import { z } from "zod";

/** In the file, a relative path starts at the file's folder. */
export const path = (description: string) =>
  z.string().min(1).meta({ description, format: "path" });

/** A secret has no flag, since every user of a host can read a command line. */
export const secret = (description: string) =>
  z.string().min(1).meta({ description, writeOnly: true });

export const token = (description: string) =>
  z
    .string()
    .regex(/^[!-~]+$/, { error: "must be ASCII letters, digits and punctuation, with no spaces" })
    .meta({ description, writeOnly: true })
    .optional();
