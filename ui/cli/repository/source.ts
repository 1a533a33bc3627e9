import { existsSync, realpathSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { absolutePath } from "../paths.ts";

/** Where a repository comes from, and what it is called unless the user names it. */
export interface Source {
  owner: string;
  name: string;
  /** What the server clones. A slug has none. */
  url?: string;
  /** Equal for every spelling of one path or URL. */
  identity?: string;
}

const slugPattern = /^([\w-][\w.-]*)\/([\w.-]+?)(?:\.git)?\/?$/;
const scpPattern = /^(?:[^@/:]+@)?([\w.-]+):(?!\/\/)(.+)$/;
const githubPagePattern = /^(?:https?:\/\/)?(?:www\.)?github\.com\/([^/?#]+\/[^/?#]+)/i;

/** Reads what was typed as `<repo>`. A repository on the disk wins over a slug that looks the same. */
export function sourceOf(text: string): Source {
  if (text.startsWith("repo:")) return slugSource(text.slice("repo:".length)) ?? pathSource(text);
  if (isRepositoryFolder(text)) return pathSource(text);
  return urlSource(text) ?? slugSource(text) ?? pathSource(text);
}

export function resourceOf({ owner, name }: Source): string {
  const tidy = (word: string) => word.replace(/[^\w.-]+/g, "-").slice(0, 100);
  return `repo:${tidy(owner)}/${tidy(name)}`.toLowerCase();
}

export function slugSource(text: string): Source | undefined {
  const [, owner, name] = slugPattern.exec(text) ?? [];
  return owner && name ? { owner, name } : undefined;
}

export function isRepositoryFolder(path: string): boolean {
  const has = (entry: string) => existsSync(join(absolutePath(path), entry));
  return has(".git") || (has("HEAD") && has("objects"));
}

function pathSource(text: string): Source {
  const path = absolutePath(text).replace(/(?<=.)\/\.git$/, "");
  const url = existsSync(path) ? realpathSync(path) : path;
  return { owner: "local", name: basename(url, ".git"), url, identity: url };
}

function urlSource(text: string): Source | undefined {
  const [, page] = githubPagePattern.exec(text) ?? [];
  if (page) return remoteSource(`https://github.com/${page}`, "github.com", page);

  const [, scpHost, scpPath] = scpPattern.exec(text) ?? [];
  if (scpHost && scpPath) return remoteSource(text, scpHost, scpPath);

  if (!URL.canParse(text)) return undefined;
  const { protocol, host, pathname } = new URL(text);
  if (protocol === "file:" && !host) return pathSource(fileURLToPath(text));
  return remoteSource(text, host, pathname);
}

function remoteSource(url: string, host: string, path: string): Source {
  const place = path
    .replace(/\.git\/*$/, "")
    .split("/")
    .filter(Boolean);
  const [name = "", owner = host] = place.toReversed();
  return { owner, name, url, identity: [host, ...place].join("/").toLowerCase() };
}
