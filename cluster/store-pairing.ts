/**
 * Pairs the cluster store with the state store, which holds the entities and may be the same store.
 *
 * A process on a different pair would silently split the data, so each store holds a record with the ids of both. The
 * ids are random, because 1 store can have many URLs. Pairing takes 3 compare-and-sets:
 *
 * 1. Create the cluster store's record, with its id.
 * 2. Claim the state store: create its record, with both ids.
 * 3. Copy that claim to the cluster store's record.
 *
 * Any process can complete a pairing that another began. If 2 processes race with different stores, 1 of them fails.
 */
import { encodeJson } from "../core/codec/json-text.ts";
import { ShardlingError } from "../core/errors.ts";
import type { Runtime } from "../core/runtime.ts";
import { readRecord, readText, unwrapResult } from "../store/access/read-record.ts";
import { IMPORT_KEY, RECORD_PREFIX } from "../store/records/keys.ts";
import { retryTransientErrors } from "../store/retry-transient-errors.ts";
import { ABSENT, type Revision, type Store } from "../store/store.ts";
import { assertNotUnknown } from "../store/write-result.ts";
import { pairingCodec, type PairingRecord } from "./codecs/store-pairing.ts";

/** In the cluster store. */
const PAIRING_KEY = "cluster/state-store";
/** In the state store. */
const CLAIM_KEY = "state/cluster";
const ADOPT_HINT = "see `shardling adopt --help`";

export interface Stores {
  runtime: Runtime;
  store: Store;
  stateStore?: Store | undefined;
}

export const getStateStore = ({ store, stateStore }: Stores) => stateStore ?? store;

async function readPairing(
  store: Store,
  key: string,
): Promise<(PairingRecord & { revision: Revision }) | undefined> {
  const result = await readRecord(store, "get", key, pairingCodec);
  const record = unwrapResult(result);
  return record && { ...record, revision: result.revision };
}

/** Ignores a conflict: the caller reads the record again. */
async function writePairing(
  store: Store,
  key: string,
  record: PairingRecord,
  expectedRevision = ABSENT,
): Promise<void> {
  assertNotUnknown(await store.put(key, encodeJson(pairingCodec, record), expectedRevision));
}

function createForeignStateError({ stateStore }: Stores): ShardlingError {
  return new ShardlingError(
    "invalid_input",
    `the state in ${stateStore ? "--state-store" : "--store"} belongs to a cluster with another --store; ` +
      `pass that --store, or if it is lost, ${ADOPT_HINT}`,
  );
}

function createWrongStateStoreError({ stateStore }: Stores): ShardlingError {
  return new ShardlingError(
    "invalid_input",
    stateStore
      ? "this cluster does not keep its state in that --state-store; pass the same value as its other processes, " +
          `or to move the state, ${ADOPT_HINT}`
      : "this cluster keeps its state in another store; pass the same --state-store as its other processes",
  );
}

function createUnmovedEntitiesError(): ShardlingError {
  return new ShardlingError(
    "invalid_input",
    "this cluster does not keep its state in that --state-store: its entities are in --store. To move them, stop " +
      "every node and router, then run (1) `shardling export FILE` without --state-store or SHARDLING_STATE_STORE, " +
      "(2) `shardling adopt` and (3) `shardling import FILE`, both with it. " +
      "docs/operations.md has the commands for Docker Compose and Kubernetes",
  );
}

/** Throws unless `claim` matches the completed `pairing`. */
async function assertClaimMatches(
  stores: Stores,
  pairing: PairingRecord,
  claim: PairingRecord | undefined,
): Promise<void> {
  if (claim?.stateStoreId === pairing.stateStoreId) {
    if (claim.clusterStoreId === pairing.clusterStoreId) return;
    throw createForeignStateError(stores);
  }
  const isStateInClusterStore =
    (await readPairing(stores.store, CLAIM_KEY))?.stateStoreId === pairing.stateStoreId;
  throw isStateInClusterStore ? createUnmovedEntitiesError() : createWrongStateStoreError(stores);
}

/** Pairs the stores if neither is paired yet, and throws if either is paired with another. */
export async function pairStores(stores: Stores): Promise<void> {
  const { runtime, store } = stores;
  const stateStore = getStateStore(stores);
  // Each iteration performs the next step, or finds that another process has.
  for (;;) {
    const pairing = await readPairing(store, PAIRING_KEY);
    if (!pairing) {
      await writePairing(store, PAIRING_KEY, {
        clusterStoreId: runtime.createUniqueId(),
        stateStoreId: null,
      });
      continue;
    }
    const claim = await readPairing(stateStore, CLAIM_KEY);
    if (pairing.stateStoreId !== null) return assertClaimMatches(stores, pairing, claim);
    if (!claim)
      await writePairing(stateStore, CLAIM_KEY, { ...pairing, stateStoreId: runtime.createUniqueId() });
    else if (claim.clusterStoreId === pairing.clusterStoreId)
      await writePairing(store, PAIRING_KEY, claim, pairing.revision);
    else throw createForeignStateError(stores);
  }
}

/** The first step of a server's start-up. Throws if the stores cannot be paired or an import is unfinished. */
export async function checkStateStore(stores: Stores): Promise<void> {
  await retryTransientErrors(stores.runtime, () => pairStores(stores));
  if (await retryTransientErrors(stores.runtime, () => getStateStore(stores).get(IMPORT_KEY))) {
    throw new ShardlingError(
      "unavailable",
      "an import into this cluster has not finished; wait for it, or run `shardling import FILE` to start or resume it",
    );
  }
}

export async function hasEntities(store: Store): Promise<boolean> {
  return (await store.list(RECORD_PREFIX, 1)).entries.length > 0;
}

/**
 * Pairs the stores, which invalidates any previous pairing of either. The cluster must be stopped. If the entities
 * remain in the previous state store, servers fail to start until an import has finished, unless `allowEmpty` is set.
 */
export async function adoptStateStore(stores: Stores, { allowEmpty = false } = {}): Promise<void> {
  const { runtime, store } = stores;
  const stateStore = getStateStore(stores);
  // A damaged record is replaced.
  const pairing = await readRecord(store, "get", PAIRING_KEY, pairingCodec);
  const claim = await readRecord(stateStore, "get", CLAIM_KEY, pairingCodec);
  const clusterStoreId = pairing.value?.clusterStoreId ?? runtime.createUniqueId();
  const stateStoreId = claim.value?.stateStoreId ?? runtime.createUniqueId();
  if (!(await hasEntities(stateStore))) {
    const changesStateStore =
      (pairing.value?.stateStoreId ?? stateStoreId) !== stateStoreId || (await hasEntities(store));
    const { revision } = await readText(stateStore, "get", IMPORT_KEY);
    // Without this marker, a node that starts before the import would serve every entity as new.
    if (allowEmpty) assertNotUnknown(await stateStore.remove(IMPORT_KEY, revision));
    else if (changesStateStore) assertNotUnknown(await stateStore.put(IMPORT_KEY, "adopted", revision));
  }
  await writePairing(stateStore, CLAIM_KEY, { clusterStoreId, stateStoreId }, claim.revision);
  await writePairing(store, PAIRING_KEY, { clusterStoreId, stateStoreId }, pairing.revision);
  await pairStores(stores);
}
