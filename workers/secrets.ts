const mask = "[redacted]";

/** Hiding a shorter text would garble ordinary words. */
const shortestSecret = 8;

/** Far more tokens than are alive at once. The oldest, long expired, are forgotten first. */
const keptMintedSecrets = 1000;

const configured = new Set<string>();
const minted = new Set<string>();
let spellings: string[] | undefined;

/** Whatever it is, a password in a URL is a secret too. */
const passwordInUrl = /(?<=:\/\/[^\s/:@"\\]{0,256}:)[^\s/@"\\]{1,1024}(?=@)/g;

/** Makes `redact` hide these for as long as the process lives. */
export function hideSecrets(...secrets: (string | undefined)[]): void {
  for (const secret of secrets) if (secret) configured.add(secret);
  spellings = undefined;
}

/** Makes `redact` hide a short-lived token. */
export function hideMintedSecret(secret: string): void {
  minted.add(secret);
  const [oldest = ""] = minted;
  if (minted.size > keptMintedSecrets) minted.delete(oldest);
  spellings = undefined;
}

/** Hides the tokens among the server's settings, by the ends of their names. */
export function hideSettings(settings: object): void {
  for (const [key, value] of Object.entries(settings)) {
    if (/(Token|Secret)$/.test(key) && typeof value === "string") hideSecrets(value);
  }
}

/** The text without any secret that this process knows. JSON stays valid. */
export function redact(text: string): string {
  spellings ??= spellingsOf([...configured, ...minted]);
  const hidden = spellings.reduce((rest, spelling) => rest.replaceAll(spelling, mask), text);
  return hidden.includes("@") ? hidden.replace(passwordInUrl, mask) : hidden;
}

function spellingsOf(secrets: string[]): string[] {
  const all = secrets
    .filter((secret) => secret.length >= shortestSecret)
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret)]);
  // The longest comes first, since one secret may hold another.
  return [...new Set(all)].sort((a, b) => b.length - a.length);
}
