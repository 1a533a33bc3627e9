import { readFile, stat } from "node:fs/promises";
import { BerthError } from "../../actors/error.ts";

/** Many times the longest key. */
const maxKeyBytes = 64 * 1024;

/** The text of the file that a setting names. */
export async function readKeyFile(setting: string, path: string): Promise<string> {
  const refuse = (problem: string): never => {
    throw new BerthError("invalid-settings", `${setting} ${path} ${problem}. Check its path.`);
  };
  const unreadable = ({ code }: NodeJS.ErrnoException): never => refuse(`cannot be read (${code})`);
  const file = await stat(path).catch(unreadable);
  if (!file.isFile() || file.size > maxKeyBytes) refuse("is not a key's file");
  return readFile(path, "utf8").catch(unreadable);
}
