import type { Services } from "../../workers/services.ts";
import type { Answer, CheckedInput, OperationName } from "../contract/operations.ts";
import type { Settings } from "../contract/settings.ts";
import type { Doors } from "../doors/index.ts";
import type { Previews } from "../previews/index.ts";

export interface Call extends Services {
  doors: Doors;
  previews: Previews;
  settings: Settings;
  /** Its signal aborts when the caller has gone. It is made on first use, and is not cheap. */
  request: Pick<Request, "signal">;
}

export type Handlers<Names extends OperationName = OperationName> = {
  [Name in Names]: (input: CheckedInput<Name>, call: Call) => Answer<Name>;
};
