/** Operations that read entity records. They show only committed data of a durable entity, and do not activate it. */
import { getStateStore } from "../cluster/store-pairing.ts";
import { decodeId, formatEntityLabel } from "../core/ids.ts";
import type { CallTarget } from "../rpc/calls.ts";
import { createCallTarget } from "../rpc/client/entity-proxy.ts";
import { READ_RECORD } from "../rpc/system-methods.ts";
import { decodeEntityRecord, type EntityRecord } from "../store/records/entity-record.ts";
import { getEntityPath, RECORD_PREFIX } from "../store/records/keys.ts";
import { listStoredEntities } from "../store/records/list-entities.ts";
import { getPurgeMarkerKey } from "../store/records/purge-marker.ts";
import { type AdminContext, readCurrentTable, readLiveNodes } from "./context.ts";
import { describeDeadLetter, describeOutboxItem, describeTimer } from "./describe-pending-work.ts";
import { toDisplayValue } from "./display-value.ts";
import { type EntityInput, parseEntityType, parsePositiveInteger } from "./parse-input.ts";
import { callSystemMethodForText } from "./pending-records.ts";
import { locateEntity } from "./topology.ts";

const MAX_PAGE_SIZE = 1000;

/** According to the member records of the running nodes. */
async function isDurable(context: AdminContext, type: string): Promise<boolean> {
  return ![...(await readLiveNodes(context)).values()].some((node) => node.volatileTypes.includes(type));
}

const getReplyExpiry = ({ dedupEntries, dedupGenerations = [], spilledUntil }: EntityRecord) =>
  [...dedupEntries, ...dedupGenerations].reduce(
    (latest, { expiresAt }) => Math.max(latest, expiresAt),
    spilledUntil,
  );

async function getPurgeStatus(context: AdminContext, type: string, idText: string, record?: EntityRecord) {
  if (record) return record.purgePhase ? ("unfinished" as const) : null;
  return (await getStateStore(context).get(getPurgeMarkerKey(type, idText))) ? ("purged" as const) : null;
}

/** A volatile entity's record is only in its node's memory. */
async function readRecordText(context: AdminContext, target: CallTarget, durable: boolean) {
  if (!durable) return callSystemMethodForText(context, target, READ_RECORD, undefined);
  return (await getStateStore(context).get(RECORD_PREFIX + getEntityPath(target.type, target.id)))?.value;
}

export async function inspectEntity(context: AdminContext, input: EntityInput) {
  const location = await locateEntity(context, input);
  const target = createCallTarget(location.type, location.id);
  const durable = await isDurable(context, target.type);
  const text = await readRecordText(context, target, durable);
  const record =
    text === undefined
      ? undefined
      : decodeEntityRecord(text, `the record of ${formatEntityLabel(target.type, target)}`);
  return {
    ...location,
    durable,
    exists: record?.state !== undefined,
    state: record?.state === undefined ? null : toDisplayValue(record.state),
    stateVersion: durable && record ? record.stateVersion : null,
    recordBytes: durable ? Buffer.byteLength(text ?? "") : 0,
    rememberedReplies: record?.dedupEntries.reduce((sum, entry) => sum + entry.replyCount, 0) ?? 0,
    /** The time until which stored replies and idempotency keys remain, in the record or beside it. */
    repliesExpireAt: (record && getReplyExpiry(record)) || null,
    purge: await getPurgeStatus(context, target.type, target.id, record),
    collections:
      record?.collections
        ?.map(({ name, kind, size, firstIndex }) => ({
          name,
          kind,
          entryCount: size - firstIndex,
          firstIndex,
        }))
        .sort((a, b) => (a.name < b.name ? -1 : 1)) ?? [],
    timers: record?.timers.map(describeTimer) ?? [],
    outbox: record?.outbox.map(describeOutboxItem) ?? [],
    deadLetters:
      record?.deadLetters
        .map(describeDeadLetter)
        .map((deadLetter) =>
          deadLetter.kind === "event" ? { ...deadLetter, method: "(event)" } : deadLetter,
        ) ?? [],
  };
}

export async function listEntities(
  context: AdminContext,
  { type, limit = 100, cursor }: { type: string; limit?: number; cursor?: string | undefined },
) {
  const composite = parseEntityType(await readCurrentTable(context), type).id !== null;
  const pageSize = parsePositiveInteger(limit, "limit", MAX_PAGE_SIZE);
  const durable = await isDurable(context, type);
  const page = durable
    ? await listStoredEntities(getStateStore(context), type, pageSize, cursor)
    : { entities: [] };
  const entities = page.entities.map(({ idText, stateVersion, recordBytes }) => ({
    id: idText === undefined ? null : decodeId({ id: idText, composite }),
    stateVersion,
    recordBytes,
    unreadable: stateVersion === null,
  }));
  return { type, durable, entities, cursor: page.cursor ?? null };
}
