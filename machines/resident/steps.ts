import { step } from "../../actors/index.ts";
import { present } from "../narrowing.ts";
import { type Plan, type Repository, type Snapshot, untimed } from "../repository.ts";
import type { BuildOrder } from "../snapshot-build.ts";
import type { Departure, ReleasedThread, ResidentContext } from "./context.ts";

export interface Served {
  repository: Repository;
  snapshot: Snapshot;
}

export interface Kept extends Served {
  /** Every snapshot whose files stay, the served one included. */
  keep: Snapshot[];
}

export interface Leaving {
  repository: Repository;
  departure: Departure;
}

export const residentSteps = {
  checkSnapshot: step<Served, boolean>(),
  fetchHead: step<Repository, Plan>(untimed),
  tidy: step<Kept, void>(),
  // It takes a core, and nobody waits for it.
  archiveSnapshot: step<Served, void>({ concurrency: 1 }),
  reclaimThreads: step<Repository, void>(),
  recreate: step<Kept, void>(),
  // It fails by itself once no more bytes arrive.
  restoreSnapshot: step<Served, void>(untimed),
  discard: step<Repository, void>(),
  // Each thread's binding has a deadline of its own.
  releaseThreads: step<Leaving, ReleasedThread[]>(untimed),
  removeFiles: step<Leaving, void>(),
};

type Args = { context: ResidentContext };

const repository = ({ context }: Args): Repository => present(context.repository);

const served = (args: Args): Served => ({
  repository: repository(args),
  snapshot: present(args.context.snapshot),
});

/** The steps' inputs. */
export const inputs = {
  repository,
  served,
  build: (args: Args): BuildOrder => ({
    repository: repository(args),
    plan: present(args.context.plan),
    current: args.context.snapshot,
  }),
  kept(args: Args): Kept {
    const { snapshot, earlier, archived } = args.context;
    return { ...served(args), keep: [snapshot, ...earlier, archived].filter((kept) => !!kept) };
  },
  leaving: (args: Args): Leaving => ({
    repository: repository(args),
    departure: present(args.context.departure),
  }),
};
