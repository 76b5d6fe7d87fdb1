import { getStateStore } from "../cluster/store-pairing.ts";
import { iterateAttempts } from "../core/retry.ts";
import { createCallTarget } from "../rpc/client/entity-proxy.ts";
import { PURGE_ENTITY } from "../rpc/system-methods.ts";
import { decodeEntityRecord } from "../store/records/entity-record.ts";
import { getEntityPath, RECORD_PREFIX } from "../store/records/keys.ts";
import { getIndexKey } from "../store/records/pending-work-index.ts";
import { type AdminContext, readCurrentTable } from "./context.ts";
import { type EntityInput, parseEntity } from "./parse-input.ts";
import { callSystemMethod } from "./pending-records.ts";

const WAIT_POLICY = { initialDelayMs: 20, maxDelayMs: 500, timeoutMs: 10_000 };

/**
 * Starts a purge and waits for it. An "unfinished" purge continues on its node. With "recreated", a later command has
 * stored a new record for the id.
 */
export async function purgeEntity(context: AdminContext, input: EntityInput) {
  const { type, id, keyHash } = parseEntity(await readCurrentTable(context), input);
  const target = createCallTarget(type, id);
  await callSystemMethod(context, target, PURGE_ENTITY, undefined);
  const store = getStateStore(context);
  const createResult = (status: "purged" | "recreated" | "unfinished", outboxSize = 0) => ({
    type,
    id,
    status,
    outboxSize,
  });
  let outboxSize = 0;
  for await (const _ of iterateAttempts(context.runtime, WAIT_POLICY)) {
    const stored = await store.get(RECORD_PREFIX + getEntityPath(type, target.id));
    const record = stored && decodeEntityRecord(stored.value, "the entity's record");
    if (record && !record.purgePhase) return createResult("recreated");
    if (!record && !(await store.get(getIndexKey({ type, idText: target.id, keyHash }))))
      return createResult("purged");
    outboxSize = record?.outbox.length ?? 0;
  }
  return createResult("unfinished", outboxSize);
}
