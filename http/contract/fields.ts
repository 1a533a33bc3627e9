import { z } from "zod";
import { maxCommandCharacters } from "./limits.ts";

/** Text that can be an argument of a program or a value in its environment. */
export const argument = z.string().refine((text) => !text.includes("\0"), "must not contain NUL");

export const resource = z
  .string()
  .regex(/^repo:(?!\.\.?\/)[\w.-]{1,100}\/(?!\.\.?$)[\w.-]{1,100}$/, {
    error: 'must look like "repo:owner/name", in letters, digits and . _ -',
  })
  .toLowerCase()
  .describe("The repository, as repo:<owner>/<name>");

export const threadKey = z
  .string()
  .regex(/^[a-z]{1,32}:[A-Za-z0-9._:-]{1,128}$/, {
    error:
      'must look like "job:fix-login": a lower-case prefix, a colon, then up to 128 letters, digits and . _ : -',
  })
  .describe("The thread, as <channel>:<name>");

/** What `git check-ref-format --branch` refuses. */
const forbiddenInBranch =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: git forbids exactly these.
  /[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{|\/\/|^[-./]|\/\.|[./]$|\.lock(\/|$)|^HEAD$/;

export const ref = z
  .string()
  .min(1)
  .max(1024)
  .refine((name) => !forbiddenInBranch.test(name), {
    error: 'must be a branch name that git accepts, such as "main" or "fix/login"',
  });

export const sha = z
  .string()
  .regex(/^[0-9a-fA-F]{7,64}$/, { error: "must be a commit id of 7 or more hex digits" })
  .toLowerCase();

export const command = argument.min(1).max(maxCommandCharacters);

export const gitUrl = argument
  .max(2048)
  .regex(/^(\/|(https?|ssh|git|file):\/\/[^-]|\w[\w.-]*(@\w[\w.-]*)?:(?!:|\/\/))/, {
    error: "must be a git URL (https, ssh, git or file) or an absolute path on the server",
  })
  .refine((url) => !/^https?:\/\/[^/]*@/.test(url), {
    error: "must not hold a credential. Give it to git's credential helper on the server",
  });

const hostForms = [
  /(\*\.)?[a-z0-9]([\w.-]*[a-z0-9])?/,
  /\d+\.\d+\.\d+\.\d+\/(3[0-2]|[12]?\d)/,
  /\[[\da-f:.]+\](\/(12[0-8]|1[01]\d|[1-9]?\d))?/,
];
const hostEntry = new RegExp(`^(${hostForms.map(({ source }) => source).join("|")})(:\\d+)?$`, "i");

export const allowedHost = z
  .string()
  .max(260)
  .refine((text) => hostEntry.test(text) && URL.canParse(`http://${text.replace(/\/\d+/, "")}`), {
    error:
      'must be a host such as "example.com", "*.example.com:8443", "10.1.0.0/16" or "[::1]:80"',
  })
  .toLowerCase();

export const errorBody = z
  .looseObject({
    error: z.string().describe("The code, then what happened and what to do"),
    code: z.string(),
    needs: z.enum(["ref", "attach", "recreate"]).optional(),
  })
  .meta({ id: "Error" });

export type ErrorBody = z.infer<typeof errorBody>;
