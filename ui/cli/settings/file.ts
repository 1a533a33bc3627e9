import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import { closest } from "fastest-levenshtein";
import { isAlias, isMap, isNode, isScalar, LineCounter, parseDocument } from "yaml";
import { type Given, invalidSettings, settingFields } from "./source.ts";

/** `log_level`, `log-level` and `LogLevel` can only mean `logLevel`. */
const plain = (key: string) => key.toLowerCase().replace(/[-_]/g, "");
const keysByPlain = new Map(Object.keys(settingFields).map((key) => [plain(key), key]));

export async function readSettingsFile(path: string): Promise<Given[]> {
  const lineCounter = new LineCounter();
  const document = parseDocument(await textOf(path), { lineCounter, prettyErrors: false });
  const lineAt = (offset = 0) => `${path}, line ${lineCounter.linePos(offset).line}`;

  const [error] = document.errors;
  if (error) {
    throw invalidSettings(`${lineAt(error.pos[0])}: this is not valid YAML. ${error.message}.`);
  }
  const { contents } = document;
  if (contents === null || (isScalar(contents) && contents.value === null)) return [];
  if (!isMap(contents)) {
    throw invalidSettings(
      `${lineAt(contents.range[0])}: write each setting as "key: value", such as "port: 7420".`,
    );
  }

  const given = new Map<string, Given>();
  for (const pair of contents.items) {
    const place = `${lineAt(pair.key.range[0])}: "${pair.key}"`;
    const typed = plain(String(pair.key));
    const key = keysByPlain.get(typed);
    if (!key) {
      const nearest = keysByPlain.get(closest(typed, [...keysByPlain.keys()]));
      throw invalidSettings(`${place} is not a setting. Did you mean "${nearest}"?`);
    }
    if (given.has(key)) throw invalidSettings(`${place} is set twice. Remove one.`);
    const node = isAlias(pair.value) ? pair.value.resolve(document) : pair.value;
    given.set(key, { key, value: writtenValue(node), place, folder: dirname(path) });
  }
  return [...given.values()].filter(({ value }) => value !== undefined);
}

/** A scalar as it was typed: the schema decides its type, so the token 0123 is not the number 123. */
function writtenValue(node: unknown): unknown {
  if (isScalar(node)) return node.value === null ? undefined : node.source?.trim() || undefined;
  return isNode(node) ? node.toJSON() : undefined;
}

async function textOf(path: string): Promise<string> {
  const bytes = await readFile(path).catch((error: NodeJS.ErrnoException) => {
    throw invalidSettings(
      `The configuration ${path} cannot be read (${error.code}). Check its path.`,
    );
  });
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    throw invalidSettings(`The configuration ${path} is not UTF-8 text. Save it as UTF-8.`);
  }
}
