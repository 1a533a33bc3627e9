import { readFileSync } from "node:fs";
import { join } from "node:path";
import { unescape as decode } from "node:querystring";
import { parse, TomlError } from "smol-toml";
import { BerthError } from "../../../actors/error.ts";
import { homeOf } from "../../roots/host-programs.ts";
import { basic } from "../npm-config.ts";

/** Reads a page from a registry, with the host's credential. */
export type FetchText = (url: URL) => Promise<string>;

/** A registry of Python packages, crates or Go modules. */
export interface Source {
  /** Without credentials. Reads of all that lies below it get `authorization`. */
  url: string;
  authorization?: string;
  /** Asks it where its downloads are, if that may be somewhere else. */
  downloads?(fetchText: FetchText): Promise<string | undefined>;
}

/** How one of the host's package managers is set up. */
export interface Ecosystem {
  sources: Source[];
  /** The public registry, if nothing replaces it. The tools know which it is, and are slow to tell. */
  defaults?(fetchText: FetchText): Promise<Source[]>;
  /** The same settings for a sandbox, without credentials: files by path, and variables. */
  files: Record<string, string>;
  env: Record<string, string>;
  /** The files of the certificate authorities that it was told to trust. */
  certificateFiles: unknown[];
}

/** Empty if there is none. */
export function readText(path: string): string {
  try {
    return new TextDecoder().decode(readFileSync(path));
  } catch {
    return "";
  }
}

/** Going on without a file that is broken would fetch private names from a public registry. */
export function readToml(path: string): Table {
  try {
    return parse(readText(path));
  } catch (error) {
    // The parser's message quotes the line, which may hold a credential.
    const line = error instanceof TomlError ? ` at line ${error.line}` : "";
    throw new BerthError("bad-registry-config", `${path} is not valid TOML${line}. Fix it.`);
  }
}

export type Table = Record<string, unknown>;

export const tableOf = (value: unknown): Table =>
  typeof value === "object" && value !== null ? (value as Table) : {};

export const wordsOf = (value: unknown): string[] =>
  [value].flat().flatMap((part) => (typeof part === "string" && part.match(/\S+/g)) || []);

/** A web address without its login. That, or the one in the host's netrc, becomes the credential. */
export function sourceAt(address: string, env: NodeJS.ProcessEnv): Source | undefined {
  if (!/^https?:/i.test(address) || !URL.canParse(address)) return undefined;
  const { origin, hostname, pathname, username, password } = new URL(address);
  const login = username ? decode(`${username}:${password}`) : undefined;
  const pair = password ? login : (netrcLogin(hostname, env) ?? login);
  return { url: origin + pathname, authorization: pair && basic(pair) };
}

function netrcLogin(host: string, env: NodeJS.ProcessEnv): string | undefined {
  const text = readText(env.NETRC || join(homeOf(env), ".netrc")).replace(/^\s*#.*/gm, "");
  const entries = new Map<string, Record<string, string>>();
  let entry: Record<string, string> = {};
  const fields = /\b(?:(machine|login|password|account)\s+(?:"([^"]*)"|(\S+))|default\b)/g;
  for (const [, key, quoted, plain] of text.matchAll(fields)) {
    const value = quoted ?? plain ?? "";
    // A `default` login is not lent: it would go to every registry.
    if (!key || key === "machine") entry = {};
    if (key === "machine" && !entries.has(value)) entries.set(value, entry);
    if (key) entry[key] = value;
  }
  const { login = "", password } = entries.get(host) ?? {};
  return password && `${login}:${password}`;
}

/** The name of a registry, as a part of a variable's name. */
export const variableName = (name: string): string => name.toUpperCase().replace(/\W/g, "_");
