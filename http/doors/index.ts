import { join } from "node:path";
import { BerthError } from "../../actors/error.ts";
import { type BindingContext, reconfigured } from "../../machines/binding/context.ts";
import type { Caller } from "../../machines/binding/decide-attach.ts";
import type { DoorRequest } from "../../sandbox/index.ts";
import { dataLayout } from "../../storage/data-layout.ts";
import type { Services } from "../../workers/services.ts";
import { addressOf } from "../../workers/threads/binding-actors.ts";
import type { Settings } from "../contract/settings.ts";
import type { Door, Visitor } from "./door.ts";
import { gitDoor } from "./git/index.ts";
import { modelDoor } from "./model.ts";
import { RunBearers } from "./run-bearers.ts";

/** The host's services for a run, which hold the credentials that its sandbox must not. */
export interface Doors {
  /** The data folder's signing key, from which previews derive theirs. */
  key: Buffer;
  /** The variables that open them to one command. */
  environment(visitor: Visitor, caller: Caller): Record<string, string>;
  serve(request: DoorRequest): Promise<void>;
}

export async function openDoors(services: Services, settings: Settings): Promise<Doors> {
  const { actors, residents, runner } = services;
  const bearers = await RunBearers.open(join(dataLayout(settings.data).sandboxes, "door.key"));
  const doors: Door[] = [gitDoor(services, settings), modelDoor(settings)];

  async function admit(bearer: string | undefined, layer: string): Promise<Visitor> {
    const thread = bearer && bearers.threadOf(bearer);
    if (!thread) {
      throw closed(
        "This needs a run's bearer. Only a thread's commands have one, in their environment.",
      );
    }
    const binding = (await actors.get<BindingContext>(addressOf(thread)))?.context;
    if (!binding?.workspace || runner.layerOf(binding.workspace.id) !== layer) {
      throw closed("This bearer is not of this workspace. Use the one that a new command gets.");
    }
    if (!bearers.isLive(bearer, binding, Date.now())) {
      throw closed(
        "The run that this bearer was for is over. Attach again, and start a new command.",
      );
    }
    const repository = await residents.repository(thread.resource);
    return { binding, workspace: reconfigured(binding.workspace, repository) };
  }

  return {
    key: bearers.key,

    environment(visitor, { runId }) {
      const bearer = bearers.issue(visitor.binding, runId, Date.now());
      return Object.assign({}, ...doors.map((door) => door.environment(bearer, visitor)));
    },

    async serve({ layer, ...knock }) {
      const door = doors.find(({ host }) => host === knock.url.host);
      if (!door) throw closed(`Berth has no door at ${knock.url.host}.`);
      await door.serve({ ...knock, admit: (bearer) => admit(bearer, layer) });
    },
  };
}

function closed(message: string): BerthError {
  return new BerthError("door-closed", message);
}
