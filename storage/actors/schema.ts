import { BerthError } from "../../actors/error.ts";
import type { Database, Statement } from "../connection.ts";

export const fencedMarker = "berth: fenced";

export const isMilestone = "seq % 64 = 0";
export const isFailedStep = `event GLOB '{"type":"xstate.error.actor.*'`;

/** Each entry takes the schema one version up. A released entry never changes. */
export const migrations: string[][] = [
  [
    "CREATE TABLE generation (epoch INTEGER NOT NULL, last_position INTEGER NOT NULL) STRICT",
    "INSERT INTO generation VALUES (0, 0)",
    // Every write starts by inserting its epoch here, which stores nothing and stops a stale one.
    "CREATE VIEW fence AS SELECT epoch FROM generation",
    `CREATE TRIGGER check_epoch INSTEAD OF INSERT ON fence
     WHEN new.epoch <> (SELECT epoch FROM generation)
     BEGIN SELECT RAISE(ABORT, '${fencedMarker}'); END`,

    "CREATE TABLE machines (name TEXT PRIMARY KEY, version INTEGER NOT NULL) STRICT",

    `CREATE TABLE actors (
       number INTEGER PRIMARY KEY,
       machine TEXT NOT NULL,
       id TEXT NOT NULL,
       seq INTEGER NOT NULL,
       at INTEGER NOT NULL,
       version INTEGER NOT NULL,
       labels TEXT NOT NULL,
       view TEXT NOT NULL,
       internals TEXT NOT NULL,
       -- The position of its latest event, and what that was before its latest commit.
       head INTEGER NOT NULL,
       prior_head INTEGER,
       UNIQUE (machine, id)
     ) STRICT`,

    `CREATE TABLE labels (
       machine TEXT NOT NULL,
       label TEXT NOT NULL,
       id TEXT NOT NULL,
       PRIMARY KEY (machine, label, id)
     ) STRICT, WITHOUT ROWID`,
    `CREATE TRIGGER label_new_actor AFTER INSERT ON actors BEGIN
       INSERT INTO labels SELECT DISTINCT new.machine, value, new.id FROM json_each(new.labels);
     END`,
    `CREATE TRIGGER relabel_actor AFTER UPDATE ON actors WHEN old.labels <> new.labels BEGIN
       DELETE FROM labels WHERE machine = old.machine AND id = old.id
         AND label IN (SELECT value FROM json_each(old.labels));
       INSERT INTO labels SELECT DISTINCT new.machine, value, new.id FROM json_each(new.labels);
     END`,

    // An index of every event would dirty a page per actor in each commit, and write 7 times as much.
    // So each event points to its actor's previous one, and only milestones are indexed.
    `CREATE TABLE events (
       position INTEGER PRIMARY KEY,
       previous INTEGER,
       actor INTEGER NOT NULL,
       seq INTEGER NOT NULL,
       at INTEGER NOT NULL,
       handled INTEGER NOT NULL,
       key TEXT,
       event TEXT NOT NULL,
       view TEXT NOT NULL
     ) STRICT`,
    `CREATE UNIQUE INDEX milestones ON events (actor, seq) WHERE ${isMilestone}`,
    "CREATE UNIQUE INDEX events_by_key ON events (actor, key) WHERE key IS NOT NULL",
    `CREATE INDEX events_of_failed_steps ON events (position) WHERE ${isFailedStep}`,

    // Timers and the outbox. A row with a failure is parked.
    `CREATE TABLE effects (
       position INTEGER PRIMARY KEY,
       key TEXT NOT NULL UNIQUE,
       kind TEXT NOT NULL,
       lane TEXT NOT NULL,
       machine TEXT NOT NULL,
       id TEXT NOT NULL,
       name TEXT NOT NULL,
       due_at INTEGER NOT NULL,
       attempt INTEGER NOT NULL DEFAULT 1,
       redeliveries INTEGER NOT NULL DEFAULT 0,
       epoch INTEGER NOT NULL,
       failure TEXT,
       event TEXT,
       input TEXT
     ) STRICT`,
    "CREATE INDEX effects_by_due ON effects (lane, due_at) WHERE failure IS NULL",
    "CREATE INDEX effects_parked ON effects (key) WHERE failure IS NOT NULL",
  ],
];

/** Refuses data from a newer release, and writes nothing. Returns the schema's version. */
export async function checkVersions(
  database: Database,
  versions: Map<string, number>,
): Promise<number> {
  const [[schema] = [0]] = await database.query<[number]>({ sql: "PRAGMA user_version" });
  if (schema > migrations.length) throw newerData("The schema", schema, migrations.length);
  const stored =
    schema === 0
      ? []
      : await database.query<[string, number]>({ sql: "SELECT name, version FROM machines" });
  for (const [name, version] of stored) {
    const known = versions.get(name) ?? version;
    if (version > known) throw newerData(`The machine "${name}"`, version, known);
  }
  return schema;
}

/** Migrates the schema, records the machines' versions and takes the next epoch, all at once. */
export async function beginGeneration(
  database: Database,
  versions: Map<string, number>,
): Promise<number> {
  const pending = migrations.slice(await checkVersions(database, versions)).flat();
  const [row] = await database.write<[number]>([
    ...pending.map((sql): Statement => ({ sql })),
    { sql: `PRAGMA user_version = ${migrations.length}` },
    {
      sql: "INSERT OR REPLACE INTO machines SELECT value ->> 0, value ->> 1 FROM json_each(?)",
      args: [JSON.stringify([...versions])],
    },
    { sql: "UPDATE generation SET epoch = epoch + 1 RETURNING epoch" },
  ]);
  return (row as [number])[0];
}

function newerData(subject: string, stored: number, known: number): BerthError {
  return new BerthError(
    "newer-data",
    `${subject} is at version ${stored} in this data folder, and this release knows version ${known}. Run the newer release, or restore a backup.`,
  );
}
