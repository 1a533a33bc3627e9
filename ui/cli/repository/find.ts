import { BerthError } from "../../../actors/error.ts";
import type { Client, Output } from "../../../http/client.ts";
import { resource } from "../../../http/contract/fields.ts";
import { checked } from "../fields.ts";
import { isRepositoryFolder, resourceOf, type Source, slugSource, sourceOf } from "./source.ts";

type Resident = Output<"residents">["residents"][number];

/** The resource of the one onboarded repository that `text` means. */
export async function findRepository(client: Client, text: string): Promise<string> {
  if (text.startsWith("repo:")) return checked(resource, text, `"${text}"`);
  const source = sourceOf(text);
  const residents = await client.residents().then(
    (answer) => answer.residents,
    (error: BerthError) => {
      if (error.code !== "forbidden") throw error;
    },
  );
  if (!residents) {
    if (!source.url) return resourceOf(source);
    throw new BerthError(
      "forbidden",
      `This token may not list repositories, so "${text}" cannot be looked up. Write it as repo:owner/name.`,
    );
  }

  const [match, ...others] = matchesOf(text, source, residents);
  if (match && others.length === 0) return match.resource;
  if (match) {
    const choices = [match, ...others].map((one) => `  ${one.resource} (${one.url})`);
    throw new BerthError(
      "ambiguous-repository",
      [`"${text}" could be more than one repository. Name one in full:`, ...choices].join("\n"),
    );
  }
  const other = namesakeOf(source, residents);
  throw new BerthError(
    "not-onboarded",
    other
      ? `${source.url} is not onboarded: ${other.resource} is ${other.url}. Write ${other.resource} for that one, or onboard this one with --name.`
      : `"${text}" is not onboarded. See \`berth repo list\`, or add it with \`berth repo onboard\`.`,
  );
}

/** The repository that has this source's name, but comes from somewhere else. */
export function namesakeOf(source: Source, residents: Resident[]): Resident | undefined {
  const named = residents.find((resident) => resident.resource === resourceOf(source));
  return named && source.url && !comesFrom(named, source) ? named : undefined;
}

function matchesOf(text: string, source: Source, residents: Resident[]): Resident[] {
  const slug = slugSource(text);
  const bySource = narrowed(
    residents.filter((resident) => comesFrom(resident, source)),
    source,
  );
  const bySlug = slug ? withSlug(slug, residents) : [];
  const matches = [...new Set([...bySource, ...bySlug])];
  if (matches.length > 0 || !/^[\w-][\w.-]*$/.test(text)) return matches;

  // A bare name that is also a repository in this folder must not stand for another folder.
  const impostor = isRepositoryFolder(text) ? namesakeOf(source, residents) : undefined;
  return residents.filter(
    (resident) => resident !== impostor && resident.resource.endsWith(`/${text.toLowerCase()}`),
  );
}

function comesFrom(resident: Resident, { identity }: Source): boolean {
  return identity !== undefined && sourceOf(resident.url).identity === identity;
}

/** A slug is a name, or else the end of the URL of a repository that was given another name. */
function withSlug(slug: Source, residents: Resident[]): Resident[] {
  const ending = `/${slug.owner}/${slug.name}`.toLowerCase();
  const isSlug = ({ resource, url }: Resident) =>
    resource === resourceOf(slug) ||
    (!url.startsWith("/") &&
      url
        .toLowerCase()
        .replace(/\.git$/, "")
        .endsWith(ending));
  return narrowed(residents.filter(isSlug), slug);
}

/** Of several copies of one source, the one under its own name is meant. */
function narrowed(copies: Resident[], source: Source): Resident[] {
  const named = copies.filter((copy) => copy.resource === resourceOf(source));
  return named.length > 0 ? named : copies;
}
