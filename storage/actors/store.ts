import type { Address, FailedStep, ParkedEffect } from "../../actors/api.ts";
import { BerthError, toFailure } from "../../actors/error.ts";
import { maxBatchChars } from "../../actors/limits.ts";
import type { ActorQuery, Store } from "../../actors/ports.ts";
import {
  type ActorRecord,
  type Changes,
  charsOf,
  type Effect,
  type LogEntry,
} from "../../actors/records.ts";
import type { Database, Statement, Value } from "../connection.ts";
import { commitStatements } from "./commit.ts";
import { beginGeneration, fencedMarker, isFailedStep, isMilestone } from "./schema.ts";

/** Opens the store as a new generation, which fences every earlier one. */
export async function openStore(database: Database, versions: Map<string, number>): Promise<Store> {
  const epoch = await beginGeneration(database, versions);
  const [row] = await database.query<[number]>({ sql: `SELECT ${lastPosition} FROM generation` });
  return new SqlStore(database, epoch, row?.[0] ?? 0);
}

const record = `json_object('seq', seq, 'at', actors.at, 'version', version, 'labels', labels,
  'view', view, 'internals', internals)`;
const entry = `json_object('seq', events.seq, 'at', events.at, 'event', event,
  'view', events.view, 'handled', json(iif(handled, 'true', 'false')))`;
const address = "json_object('machine', machine, 'id', id)";
const lastPosition = "coalesce((SELECT max(position) FROM events), last_position)";
/** A batch's worth of records of this size fits in one answer. A larger one is read by itself. */
const smallRecordBytes = 16_384;
/** Sorts after any text, since UTF-8 has no such byte. */
const lastText = "CAST(x'ff' AS TEXT)";

class SqlStore implements Store {
  readonly epoch: number;
  readonly #database: Database;
  #lastPosition: number;

  constructor(database: Database, epoch: number, lastPosition: number) {
    this.#lastPosition = lastPosition;
    this.#database = database;
    this.epoch = epoch;
  }

  async commit(changes: Changes): Promise<void> {
    const statements = commitStatements(changes, this.#lastPosition);
    if (statements.length > 0) await this.#write(statements);
    // Only now: retention counts positions, so a commit that failed must not use any.
    this.#lastPosition += changes.turns.length;
  }

  async load(addresses: Address[]): Promise<(ActorRecord | undefined)[]> {
    const find = (
      some: Address[],
      maxBytes: number,
    ): Promise<(ActorRecord | "large" | undefined)[]> =>
      this.#lookUp(
        `SELECT iif(octet_length(view) + octet_length(internals) > ${maxBytes}, '"large"', ${record})
         FROM actors WHERE machine = wanted.value ->> 0 AND id = wanted.value ->> 1`,
        some.map(({ machine, id }) => [machine, id]),
      );
    const records: (ActorRecord | undefined)[] = [];
    let chars = 0;
    for (const [index, small] of (await find(addresses, smallRecordBytes)).entries()) {
      if (chars > maxBatchChars) break;
      const [found] =
        small === "large" ? await find(addresses.slice(index, index + 1), 2 ** 31) : [small];
      records.push(found as ActorRecord | undefined);
      chars += charsOf(records[index]);
    }
    return records;
  }

  receipts(keys: { address: Address; key: string }[]): Promise<(LogEntry | undefined)[]> {
    return this.#lookUp(
      `SELECT ${entry} FROM actors JOIN events ON actor = number
       WHERE machine = wanted.value ->> 0 AND id = wanted.value ->> 1
         AND events.key = wanted.value ->> 2`,
      keys.map(({ address: { machine, id }, key }) => [machine, id, key]),
    );
  }

  /** Walks back from the first milestone at or past the page's end, or else from the head. */
  events({ machine, id }: Address, after: number, limit: number): Promise<LogEntry[]> {
    return this.#select(
      `WITH RECURSIVE chain (position, actor) AS (
         SELECT coalesce(
           (SELECT position FROM events INDEXED BY milestones
            WHERE actor = number AND ${isMilestone} AND seq >= ?3 + ?4 ORDER BY seq LIMIT 1),
           head), number
         FROM actors WHERE machine = ?1 AND id = ?2
         UNION
         SELECT previous, actor FROM chain CROSS JOIN events USING (position, actor)
         WHERE seq > ?3 + 1
       )
       SELECT ${entry} FROM chain CROSS JOIN events USING (position, actor)
       WHERE seq > ?3 ORDER BY seq LIMIT ?4`,
      [machine, id, after, limit],
    );
  }

  list(query: ActorQuery): Promise<{ id: string; record: ActorRecord }[]> {
    const { machine, idPrefix, after, limit, labels } = query;
    const source =
      labels.length > 0 ? "labels AS found CROSS JOIN actors USING (machine, id)" : "actors";
    const conditions = [
      "found.label = ?5",
      "EXISTS (SELECT 1 FROM json_each(actors.labels) WHERE value = ?6)",
    ].slice(0, labels.length);
    return this.#select(
      `SELECT json_object('id', id, 'record', ${record}) FROM ${source}
       WHERE machine = ?1 AND id >= max(?2, ?3) AND id <> ?3 AND id < ?2 || ${lastText}
         ${conditions.map((condition) => `AND ${condition}`).join(" ")}
       ORDER BY id LIMIT ?4`,
      [machine, idPrefix, after, limit, ...labels],
    );
  }

  /** One seek per lane, however many effects it has. */
  lanes(): Promise<string[]> {
    return this.#select(
      `WITH RECURSIVE found (name) AS (
         SELECT ''
         UNION ALL
         SELECT (SELECT min(lane) FROM effects WHERE failure IS NULL AND lane > found.name)
         FROM found WHERE name IS NOT NULL
       )
       SELECT json_quote(name) FROM found WHERE name > ''`,
      [],
    );
  }

  effects(lane: string, limit: number): Promise<Effect[]> {
    // The patch drops the fields that are null.
    return this.#select(
      `SELECT json_patch('{}', json_object('key', key, 'kind', kind, 'lane', lane,
         'address', ${address}, 'name', name, 'event', event, 'input', input, 'dueAt', due_at,
         'attempt', attempt, 'redeliveries', redeliveries, 'epoch', epoch))
       FROM effects WHERE lane = ? AND failure IS NULL ORDER BY due_at, position LIMIT ?`,
      [lane, limit],
    );
  }

  parked(after: string, limit: number): Promise<ParkedEffect[]> {
    return this.#select(
      `SELECT json_object('key', key, 'address', ${address}, 'kind', kind, 'name', name,
         'failure', json(failure))
       FROM effects INDEXED BY effects_parked
       WHERE failure IS NOT NULL AND key > ? ORDER BY key LIMIT ?`,
      [after, limit],
    );
  }

  failedSteps(before: number, limit: number): Promise<FailedStep[]> {
    return this.#select(
      `SELECT json_object('key', CAST(position AS TEXT), 'address', ${address},
         'name', event ->> 'step', 'failure', event -> 'error', 'at', events.at)
       FROM events INDEXED BY events_of_failed_steps JOIN actors ON actor = number
       WHERE ${isFailedStep} AND position < ? ORDER BY position DESC LIMIT ?`,
      [before, limit],
    );
  }

  async unpark(key: string): Promise<string | undefined> {
    const sql = `UPDATE effects SET failure = NULL, attempt = 1, redeliveries = 0
                 WHERE key = ? AND failure IS NOT NULL RETURNING lane`;
    const [row] = await this.#write<[string]>([{ sql, args: [key] }]);
    return row?.[0];
  }

  async discard(key: string): Promise<boolean> {
    const sql = `DELETE FROM effects
                 WHERE key = ? AND kind = 'message' AND failure IS NOT NULL RETURNING key`;
    return (await this.#write([{ sql, args: [key] }])).length > 0;
  }

  /** It drops only a prefix of the log, so that no actor's events have a gap. */
  async prune({ before, keep, limit }: Parameters<Store["prune"]>[0]): Promise<number> {
    const sql = `
      WITH oldest AS (SELECT position, at FROM events ORDER BY position LIMIT ?3)
      DELETE FROM events WHERE position < coalesce(
        (SELECT min(position) FROM oldest
         WHERE at >= ?1 AND position > (SELECT max(position) FROM events) - ?2),
        (SELECT max(position) + 1 FROM oldest))`;
    const [row] = await this.#write<[number]>([
      // Positions are failed steps' keys, so none may be used again after the log has emptied.
      { sql: `UPDATE generation SET last_position = ${lastPosition}` },
      { sql, args: [before, keep, limit] },
      { sql: "SELECT changes()" },
    ]);
    return row?.[0] ?? 0;
  }

  /** Each row is one JSON value, which libSQL hands over far faster than columns. */
  async #select<Row>(sql: string, args: Value[]): Promise<Row[]> {
    const rows = await this.#database.query<[string]>({ sql, args });
    return rows.map(([json]) => JSON.parse(json));
  }

  /** One row for all of them, since a row costs more to hand over than to find. */
  async #lookUp<Row>(subquery: string, wanted: string[][]): Promise<(Row | undefined)[]> {
    const [found = []] = await this.#select<(Row | null)[]>(
      `SELECT json_group_array(json((${subquery}))) FROM json_each(?) AS wanted`,
      [JSON.stringify(wanted)],
    );
    return found.map((row) => row ?? undefined);
  }

  async #write<Row extends Value[]>(statements: Statement[]): Promise<Row[]> {
    const fence = { sql: "INSERT INTO fence VALUES (?)", args: [this.epoch] };
    try {
      return await this.#database.write<Row>([fence, ...statements]);
    } catch (error) {
      if (!toFailure(error).message.includes(fencedMarker)) throw error;
      throw new BerthError("fenced", "A newer generation has taken over this data. Use that one.");
    }
  }
}
