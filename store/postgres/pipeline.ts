/**
 * Sends several statements in one round trip, which `pg` cannot do with parameters. The statements are unnamed and
 * end with a single Sync message, so a transaction-mode pooler runs them all on one backend.
 */
import type { Client, Connection as ProtocolConnection } from "pg";
import { sumBy } from "../../core/collections/sum.ts";
import { ShardlingError } from "../../core/errors.ts";

export interface Statement {
  text: string;
  /** A Buffer is sent in binary format, and a string in text format. */
  values?: (Buffer | string | null)[];
}

/** Results use the binary format and are decoded as UTF-8, so every column must be `text` or `bytea`. */
export type Row = (string | null)[];

type Notice = Record<"code" | "routine", string | undefined>;

/** The message methods of `pg`, whose published types are out of date. */
interface MessageWriter {
  parse(message: { text: string }): void;
  bind(message: { values: Statement["values"]; binary: boolean }): void;
  execute(): void;
  sync(): void;
}

function writeStatements(connection: ProtocolConnection, statements: Statement[]): void {
  const writer = connection as unknown as MessageWriter;
  connection.stream.cork();
  for (const { text, values } of statements) {
    writer.parse({ text });
    writer.bind({ values, binary: true });
    writer.execute();
  }
  writer.sync();
  connection.stream.uncork();
}

const CRASH_SHUTDOWN = "57P02";

/** Returns the failure that the server reports only as a warning, if any. Neither field is ever translated. */
function getFailureReason({ code, routine }: Notice): string | undefined {
  // The commit then succeeds on the primary alone.
  if (routine === "SyncRepWaitForLSN") return "the wait for the synchronous standby was cancelled";
  if (code === CRASH_SHUTDOWN)
    return "a server process crashed, as when the WAL's disk is full; see the server's log";
  return undefined;
}

/** Returns the rows of all `statements`, concatenated. */
export function runPipeline(client: Client, statements: Statement[]): Promise<Row[]> {
  const { promise, resolve, reject } = Promise.withResolvers<Row[]>();
  const rows: Row[] = [];
  const handleNotice = (notice: Notice) => {
    const reason = getFailureReason(notice);
    if (reason) reject(new ShardlingError("unavailable", `PostgreSQL: ${reason}`));
  };
  client.on("notice", handleNotice).query({
    submit: (connection: ProtocolConnection) => writeStatements(connection, statements),
    handleDataRow: ({ fields }: { fields: Row }) => rows.push(fields),
    handleCommandComplete() {},
    handleError: reject,
    handleReadyForQuery: () => resolve(rows),
  });
  return promise.finally(() => client.off("notice", handleNotice));
}

const BYTEA_OID = 17;
const BIGINT_OID = 20;
const ARRAY_HEADER_BYTES = 20;
const NULL_LENGTH = -1;

/** Returns a buffer with the header of an array in binary format. In it, each element follows its 4-byte length. */
function allocateArray(elementOid: number, elementCount: number, dataBytes: number): Buffer {
  const [dimensionCount, hasNulls, firstIndex] = [1, 1, 1];
  const array = Buffer.allocUnsafe(ARRAY_HEADER_BYTES + 4 * elementCount + dataBytes);
  let offset = 0;
  for (const field of [dimensionCount, hasNulls, elementOid, elementCount, firstIndex])
    offset = array.writeInt32BE(field, offset);
  return array;
}

/** Encodes texts as a `bytea[]` in binary format, which is half the size of the text format. Undefined becomes NULL. */
export function encodeByteaArray(items: readonly (string | undefined)[]): Buffer {
  const dataBytes = sumBy(items, (item) => Buffer.byteLength(item ?? ""));
  const array = allocateArray(BYTEA_OID, items.length, dataBytes);
  let offset = ARRAY_HEADER_BYTES;
  for (const item of items) {
    const length = item === undefined ? NULL_LENGTH : array.write(item, offset + 4);
    offset = array.writeInt32BE(length, offset) + Math.max(length, 0);
  }
  return array;
}

/** Encodes safe integers as a `bigint[]` in binary format. */
export function encodeBigintArray(items: readonly number[]): Buffer {
  const array = allocateArray(BIGINT_OID, items.length, 8 * items.length);
  let offset = ARRAY_HEADER_BYTES;
  for (const item of items) {
    offset = array.writeInt32BE(8, offset);
    offset = array.writeInt32BE(Math.floor(item / 2 ** 32), offset);
    offset = array.writeUInt32BE(item >>> 0, offset);
  }
  return array;
}
