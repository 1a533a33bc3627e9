export type * from "./api.ts";
export { BerthError, type Failure, toFailure } from "./error.ts";
export { sendToActor } from "./send-to-actor.ts";
export { type StepPolicy, step } from "./step.ts";
export { turnAddress, turnTime } from "./turn/scope.ts";
