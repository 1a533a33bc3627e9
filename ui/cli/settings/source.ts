import { BerthError } from "../../../actors/error.ts";
import { settings } from "../../../http/contract/settings.ts";
import { type Field, fieldOf } from "../fields.ts";

export const settingFields = fieldOf(settings).properties as Record<string, Field>;

/** One setting as the file, a variable or a flag gives it. */
export interface Given {
  key: string;
  value: unknown;
  /** Where the user wrote it, to start a sentence: `--port`, `BERTH_PORT`. */
  place: string;
  /** Where a relative path starts, if not in the working folder. */
  folder?: string;
}

export function invalidSettings(message: string): BerthError {
  return new BerthError("invalid-settings", message);
}
