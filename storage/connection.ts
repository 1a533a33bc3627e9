import { createClient, LibsqlError } from "@libsql/client/sqlite3";
import { BerthError } from "../actors/error.ts";

export type Value = string | number | null;

export interface Statement {
  sql: string;
  args?: Value[];
}

export interface Database {
  /** Runs one statement. Each row is an array, in the order of the columns. */
  query<Row extends Value[]>(statement: Statement): Promise<Row[]>;
  /** Runs statements in one transaction, on disk when this resolves. Returns the last one's rows. */
  write<Row extends Value[]>(statements: Statement[]): Promise<Row[]>;
  close(): Promise<void>;
}

/** Opens a database on the calling thread, which every call then blocks. */
export async function connect(url: string): Promise<Database> {
  // One connection: a pragma reaches only the one that ran it, and two writers can corrupt the WAL.
  const client = createClient({ url, concurrency: 1 });
  // The page cache is small, since malloc never gives it back and the kernel has the pages too.
  await client
    .executeMultiple(`
      PRAGMA locking_mode = EXCLUSIVE;
      PRAGMA journal_mode = WAL;
      PRAGMA synchronous = FULL;
      PRAGMA cache_size = -4096;
      PRAGMA temp_store = MEMORY;
      PRAGMA journal_size_limit = 67108864;
    `)
    .catch((error) => {
      client.close();
      explain(error);
    });
  const toArrays = <Row>(rows: ArrayLike<unknown>[] = []): Row[] =>
    rows.map((row) => Array.from(row) as Row);
  return {
    query: async ({ sql, args }) => toArrays((await client.execute(sql, args).catch(explain)).rows),
    write: async (statements) =>
      toArrays((await client.batch(statements, "write").catch(explain)).at(-1)?.rows),
    close: async () => client.close(),
  };
}

function explain(cause: Error): never {
  const isFull = cause instanceof LibsqlError && cause.code === "SQLITE_FULL";
  const advice = isFull ? "Free some space" : "Check the disk and the files";
  throw new BerthError(
    "storage-failed",
    `The database failed (${cause.message}). ${advice} of the data folder, then try again.`,
    { cause },
  );
}
