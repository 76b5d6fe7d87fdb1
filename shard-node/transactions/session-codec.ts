/** The messages of a `LockSession` between nodes. Each is a call of a system method whose id is the session's. */
import { decodeJson, encodeJson } from "../../core/codec/json-text.ts";
import * as codec from "../../core/codec/codec.ts";
import { decodeFailure, encodeFailure } from "../../rpc/replies.ts";
import { collectionCodec } from "../../store/records/collection-record.ts";
import type { IndexRow } from "../../store/records/index-row.ts";
import type { PageId } from "../../store/records/page.ts";
import type { Operation } from "../../store/store.ts";
import { createEntryChange } from "../collections/changes.ts";
import { type CollectionChange, CollectionSet } from "../collections/collection-set.ts";
import { PageSet } from "../pages/page-set.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import { isLockFailure, type LockRequest, type LockResult } from "./lock-session.ts";

export const LOCK_ENTITIES = "(lockEntities)";
export const RENEW_LOCKS = "(renewLocks)";
/** Carries a leading part of the argument of `PREPARE_WRITES`, which may exceed the size limit of a frame. */
export const UPLOAD_CHANGES = "(uploadChanges)";
export const PREPARE_WRITES = "(prepareWrites)";
export const FINISH_SESSION = "(finishSession)";

export interface LockMessage {
  incarnationId: string;
  waitMs: number;
  requests: readonly LockRequest[];
}

type RequestFields = [type: string, idText: string, version: number, transactionCount: number];

const lockMessageCodec = codec.tuple<[string, number, readonly RequestFields[]]>(
  codec.string,
  codec.number,
  codec.array(codec.tuple<RequestFields>(codec.string, codec.string, codec.number, codec.number)),
);
const collectionsCodec = codec.array(collectionCodec);

export function encodeLockMessage({ incarnationId, waitMs, requests }: LockMessage): string {
  const fields = requests.map((item): RequestFields => [
    item.type,
    item.idText,
    item.version,
    item.transactionCount,
  ]);
  return encodeJson(lockMessageCodec, [incarnationId, waitMs, fields]);
}

export function decodeLockMessage(text: string): LockMessage {
  const [incarnationId, waitMs, fields] = decodeJson(lockMessageCodec, text);
  const requests = fields.map(([type, idText, version, transactionCount]) => ({
    type,
    idText,
    version,
    transactionCount,
  }));
  return { incarnationId, waitMs, requests };
}

type ViewFields = [
  state: string | null,
  headerBytes: number,
  pendingItemCount: number,
  pendingBytes: number,
  collectionsJson: string | null,
  pages: [epoch: string, unwrittenPages: [PageId, string][]] | null,
  indexRows: readonly IndexRow[] | null,
];

export function encodeLockResults(results: readonly LockResult[]): string {
  const encodeResult = (result: LockResult): ViewFields | string => {
    if (isLockFailure(result)) return encodeFailure(result);
    const { state, headerBytes, pendingUsage, collections, pageSet, indexRows } = result;
    return [
      state ?? null,
      headerBytes,
      pendingUsage.itemCount,
      pendingUsage.sizeBytes,
      collections?.toJson() ?? null,
      pageSet && collections
        ? [pageSet.epoch, Array.from(pageSet.unwrittenPages, ([id, { text }]) => [id, text])]
        : null,
      indexRows ?? null,
    ];
  };
  return JSON.stringify(results.map(encodeResult));
}

function createPageSet([epoch, unwrittenPages]: NonNullable<ViewFields[5]>): PageSet {
  const pageSet = PageSet.create(epoch);
  pageSet.applyChanges({ createdPages: new Map(unwrittenPages) });
  return pageSet;
}

export function decodeLockResults(text: string): LockResult[] {
  return (JSON.parse(text) as (ViewFields | string)[]).map((fields) => {
    if (typeof fields === "string") return decodeFailure(fields);
    const [state, headerBytes, itemCount, sizeBytes, collectionsJson, pages, indexRows] = fields;
    return {
      state: state ?? undefined,
      stateLayout: undefined,
      collections:
        collectionsJson === null
          ? undefined
          : CollectionSet.fromStored(decodeJson(collectionsCodec, collectionsJson)),
      pageSet: pages ? createPageSet(pages) : undefined,
      indexRows: indexRows ?? undefined,
      pendingWork: undefined,
      pendingUsage: { itemCount, sizeBytes },
      headerBytes,
      isPurging: false,
    };
  });
}

/** An entry change is sent as its key and value, from which the receiver derives its other fields. */
function mapEntries(changes: readonly CollectionChange[] | undefined, mapEntry: (entry: any) => any) {
  return changes?.map((change) =>
    change.kind === "write"
      ? { ...change, draft: { ...change.draft, changes: change.draft.changes.map(mapEntry) } }
      : change,
  );
}

export function encodeChanges(changes: readonly (readonly ChangeSet[] | undefined)[]): string {
  const encodeChangeSet = ({ state, pendingWork, collections, indexRows, purgePhase }: ChangeSet) => ({
    state,
    pendingWork,
    collections: mapEntries(collections, ({ key, value }) => [key, value]),
    indexRows,
    purgePhase,
  });
  return JSON.stringify(changes.map((changeSets) => changeSets?.map(encodeChangeSet) ?? null));
}

export function decodeChanges(text: string): (ChangeSet[] | undefined)[] {
  const decodeChangeSet = ({ state, pendingWork, collections, indexRows, purgePhase }: ChangeSet) => ({
    state,
    pendingWork,
    collections: mapEntries(collections, ([key, value]) => createEntryChange(key, value)),
    indexRows,
    purgePhase,
  });
  return (JSON.parse(text) as (ChangeSet[] | null)[]).map((changeSets) => changeSets?.map(decodeChangeSet));
}

type OperationFields = [key: string, expected: number, value: string | null];

export const encodeOperations = (operations: readonly Operation[]) =>
  JSON.stringify(
    operations.map((item): OperationFields => [
      item.key,
      item.expected,
      item.kind === "put" ? item.value : null,
    ]),
  );

export const decodeOperations = (text: string) =>
  (JSON.parse(text) as OperationFields[]).map(([key, expected, value]): Operation =>
    value === null ? { kind: "check", key, expected } : { kind: "put", key, value, expected },
  );
