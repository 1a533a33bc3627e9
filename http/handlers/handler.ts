import type { Services } from "../../workers/services.ts";
import type { Answer, CheckedInput, OperationName } from "../contract/operations.ts";
import type { Settings } from "../contract/settings.ts";

export interface Call extends Services {
  settings: Settings;
  /** Aborts when the caller has gone. */
  signal: AbortSignal;
}

export type Handlers<Names extends OperationName = OperationName> = {
  [Name in Names]: (input: CheckedInput<Name>, call: Call) => Answer<Name>;
};
