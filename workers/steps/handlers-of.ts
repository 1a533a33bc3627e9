import type { AnyActorLogic, InputFrom, OutputFrom } from "xstate";
import type { StepHandler } from "../../actors/index.ts";

/** A handler for each step that a machine declares, with that step's input and output. */
export type HandlersOf<Steps extends Record<string, AnyActorLogic>> = {
  [Name in keyof Steps]: StepHandler<InputFrom<Steps[Name]>, OutputFrom<Steps[Name]>>;
};
