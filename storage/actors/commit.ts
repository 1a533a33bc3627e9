import { addressKey } from "../../actors/input.ts";
import type { Changes } from "../../actors/records.ts";
import type { Statement } from "../connection.ts";

// libSQL prepares every statement anew, so each takes all of its rows as one JSON array.

const saveActors = `
  INSERT INTO actors (machine, id, seq, at, version, labels, view, internals, head)
  SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5,
    value ->> 6, value ->> 7, value ->> 8
  FROM json_each(?) WHERE true
  ON CONFLICT (machine, id) DO UPDATE SET
    seq = excluded.seq, at = excluded.at, version = excluded.version,
    labels = excluded.labels, view = excluded.view, internals = excluded.internals,
    head = excluded.head, prior_head = head`;

const appendEvents = `
  INSERT INTO events (actor, seq, at, handled, key, event, view, position, previous)
  SELECT number, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6, value ->> 7,
    value ->> 8, coalesce(value ->> 9, prior_head)
  FROM json_each(?) CROSS JOIN actors ON machine = value ->> 0 AND actors.id = value ->> 1`;

const addEffects = `
  INSERT INTO effects (key, kind, lane, machine, id, name, due_at, event, input, epoch)
  SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5,
    value ->> 6, value ->> 7, value ->> 8, (SELECT epoch FROM generation)
  FROM json_each(?)`;

const reviseEffects = `
  UPDATE effects SET attempt = value ->> 1, redeliveries = value ->> 2, due_at = value ->> 3,
    epoch = (SELECT epoch FROM generation)
  FROM json_each(?) WHERE effects.key = value ->> 0`;

const parkEffects = `
  UPDATE effects SET failure = value ->> 1
  FROM json_each(?) WHERE effects.key = value ->> 0`;

const removeEffects = "DELETE FROM effects WHERE key IN (SELECT value FROM json_each(?))";

/**
 * The events take the positions after `lastPosition`. Removals come last, since one commit can both
 * start and cancel an effect.
 */
export function commitStatements(changes: Changes, lastPosition: number): Statement[] {
  const { turns, settled, revised, parked } = changes;
  const actors = new Map<string, unknown[]>();
  const events: unknown[][] = [];
  const effects: unknown[][] = [];
  const removed = [...settled];
  for (const { address, turn } of turns) {
    const { machine, id } = address;
    const { seq, at, version, labels, view, internals } = turn.record;
    const actor = addressKey(address);
    const position = lastPosition + events.length + 1;
    const previous = actors.get(actor)?.at(-1);
    actors.set(actor, [machine, id, seq, at, version, labels, view, internals, position]);
    events.push([
      machine,
      id,
      seq,
      at,
      turn.handled,
      turn.key,
      turn.event,
      view,
      position,
      previous,
    ]);
    for (const { key, kind, lane, address: to, name, dueAt, event, input } of turn.started) {
      effects.push([key, kind, lane, to.machine, to.id, name, dueAt, event, input]);
    }
    for (const key of turn.ended) removed.push(key);
  }
  const parts: [string, unknown[]][] = [
    [saveActors, [...actors.values()]],
    [appendEvents, events],
    [addEffects, effects],
    [reviseEffects, revised.map((each) => [each.key, each.attempt, each.redeliveries, each.dueAt])],
    [parkEffects, parked.map(({ key, failure }) => [key, JSON.stringify(failure)])],
    [removeEffects, removed],
  ];
  return parts
    .filter(([, rows]) => rows.length > 0)
    .map(([sql, rows]) => ({ sql, args: [JSON.stringify(rows)] }));
}
