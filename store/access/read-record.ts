/** Reads records through a codec. Damage is returned, not thrown, because each kind of record handles it differently. */
import type { Codec } from "../../core/codec/codec.ts";
import { DecodeError } from "../../core/codec/decode-error.ts";
import { decodeJson } from "../../core/codec/json-text.ts";
import {
  ABSENT,
  type DamagedRecord,
  DamagedRecordError,
  listPages,
  type Revision,
  type Store,
  type StoredValue,
} from "../store.ts";

/** The record is absent only if both `value` and `damage` are undefined. */
export interface ReadResult<Value> {
  key: string;
  /** `ABSENT` also for a damaged record whose revision is unreadable. A write that expects it then conflicts. */
  revision: Revision;
  value?: Value;
  damage?: DamagedRecord;
  isFormat1?: true | undefined;
}

const createDamagedResult = (damage: DamagedRecord): ReadResult<never> => ({
  key: damage.key,
  revision: damage.revision ?? ABSENT,
  damage,
});

/** Reads a record without decoding it. Rejects only if the store is unavailable. */
export async function readText(
  store: Store,
  method: "get" | "peek",
  key: string,
): Promise<ReadResult<string>> {
  let stored: StoredValue | undefined;
  try {
    stored = await store[method](key);
  } catch (error) {
    if (error instanceof DamagedRecordError) return createDamagedResult(error.record);
    throw error;
  }
  return { key, revision: ABSENT, ...stored };
}

export function isAbsent({ value, damage }: ReadResult<unknown>): boolean {
  return value === undefined && damage === undefined;
}

/** A payload that fails `codec` is damaged. */
export function decodeResult<Value>(
  codec: Codec<Value>,
  { value: text, ...result }: ReadResult<string>,
): ReadResult<Value> {
  if (text === undefined) return result;
  try {
    return { ...result, value: decodeJson(codec, text) };
  } catch (error) {
    if (!(error instanceof DecodeError)) throw error;
    return { ...result, damage: { key: result.key, revision: result.revision, reason: error.message } };
  }
}

export async function readRecord<Value>(
  store: Store,
  method: "get" | "peek",
  key: string,
  codec: Codec<Value>,
): Promise<ReadResult<Value>> {
  return decodeResult(codec, await readText(store, method, key));
}

/** Returns undefined for an absent record, and throws `DamagedRecordError` for a damaged one. */
export function unwrapResult<Value>({ value, damage }: ReadResult<Value>): Value | undefined {
  if (damage) throw new DamagedRecordError(damage);
  return value;
}

/** Returns each record under `prefix` once, including damaged records. */
export async function listTexts(store: Store, prefix: string): Promise<ReadResult<string>[]> {
  const results = new Map<string, ReadResult<string>>();
  for await (const { entries, damaged = [] } of listPages(store, prefix))
    for (const result of [...entries, ...damaged.map(createDamagedResult)]) results.set(result.key, result);
  return [...results.values()];
}

export async function listRecords<Value>(
  store: Store,
  prefix: string,
  codec: Codec<Value>,
): Promise<ReadResult<Value>[]> {
  return (await listTexts(store, prefix)).map((result) => decodeResult(codec, result));
}
