/** The safety invariants that hold at every moment, for every workload. */
import { quarantineCodec } from "../../cluster/codecs/quarantine.ts";
import { CRASH_RECORD_PREFIX, crashRecordCodec, parseIncarnation } from "../../cluster/crash-records.ts";
import { getMemberKey } from "../../cluster/membership/member-records.ts";
import { getHandlerKey, QUARANTINE_KEY } from "../../cluster/quarantine.ts";
import { decodeTable, TABLE_KEY } from "../../cluster/shard-table-record.ts";
import { decodeJson } from "../../core/codec/json-text.ts";
import { decodeEntityRecord, getRecordWakeupRequirement } from "../../store/records/entity-record.ts";
import { PENDING_WORK_INDEX_PREFIX, RECORD_PREFIX } from "../../store/records/keys.ts";
import {
  decodeIndexEntry,
  NO_WAKEUP_REQUIREMENT,
  satisfiesRequirement,
  type WakeupRequirement,
} from "../../store/records/pending-work-index.ts";
import type { SimulatedCluster } from "../harness/simulated-cluster.ts";
import type { RandomizedTiming } from "../harness/simulated/discrete-event-timing.ts";
import type { EntityIdentity } from "../harness/simulated/node-internals.ts";
import type { SimulatedProcess } from "../harness/simulated/simulated-process.ts";
import type { AcceptedWrite } from "../harness/simulated/simulated-store.ts";

type Cluster = SimulatedCluster<RandomizedTiming>;
type WriteListener = (write: AcceptedWrite) => void;

export const QUARANTINE_COUNTER = "coverage/quarantines after repeated kills";
const MEMBER_PREFIX = getMemberKey("");

/** Whenever a handler runs, at most one node with a valid lease hosts its entity. */
export function checkSingleOwner({ servers, timing: { simulator } }: Cluster, entity: EntityIdentity): void {
  const hosts: string[] = [];
  for (const [host, { inspector }] of servers)
    if (inspector?.hasValidLease() && inspector.isHosting(entity)) hosts.push(host);
  if (hosts.length > 0) simulator.incrementCounter("checks/handler runs with a single owner");
  if (hosts.length > 1)
    simulator.reportViolation(`${hosts.join(" and ")} both host ${entity.label} with valid leases`);
}

/** Each invariant counts its checks, and simulation.test.ts fails if one of them never applies. */
export function monitorStoreWrites(cluster: Cluster): void {
  const { store, simulator } = cluster.timing;
  store.onWrite(createEvictionCheck(cluster));
  store.onWrite(createTableMembershipCheck(cluster));
  store.onWrite(createPendingWorkIndexCheck(cluster));
  store.onWrite(createQuarantineCheck(cluster));
  store.onWrite(({ key, value }) => {
    if (key.startsWith(RECORD_PREFIX) && value?.includes('"dedupPages"'))
      simulator.incrementCounter("coverage/dedup entries spilled");
  });
}

/**
 * No simulated handler is at fault. But a kill looks the same as a crash in native code, so a handler may get a cooldown
 * if its stored attempts were the last ones of 2 evicted nodes, after a first death with no record.
 */
function createQuarantineCheck({ database, timing: { simulator } }: Cluster): WriteListener {
  const attemptKeysByIncarnation = new Map<string, string[]>();
  return ({ key, value }) => {
    if (value === undefined) return;
    if (key.startsWith(CRASH_RECORD_PREFIX)) {
      const { handlers } = decodeJson(crashRecordCodec, value);
      attemptKeysByIncarnation.set(parseIncarnation(key), handlers.map(getHandlerKey));
    }
    if (key !== QUARANTINE_KEY) return;
    for (const entry of decodeJson(quarantineCodec, value).bans) {
      simulator.incrementCounter(QUARANTINE_COUNTER);
      const deaths = [...attemptKeysByIncarnation].filter(
        ([incarnation, keys]) =>
          keys.includes(getHandlerKey(entry)) && !database.read(getMemberKey(incarnation)),
      );
      if (deaths.length < 2 || entry.until !== "cooled" || entry.scope !== "entity")
        simulator.reportViolation(
          `${JSON.stringify(entry)} is quarantined after ${deaths.length} recorded deaths`,
        );
    }
  };
}

/** The shard table drops a node only after its member record has been removed. */
function createTableMembershipCheck({ database, timing: { simulator } }: Cluster): WriteListener {
  let listedIds = new Set<string>();
  return ({ key, value }) => {
    if (key !== TABLE_KEY) return;
    simulator.incrementCounter("coverage/table updates");
    const previousIds = listedIds;
    listedIds = new Set(decodeTable(value!).nodes.map((node) => node.incarnation));
    for (const droppedId of previousIds.difference(listedIds)) {
      simulator.incrementCounter("checks/nodes dropped from the table");
      if (database.read(getMemberKey(droppedId)))
        simulator.reportViolation(`the shard table dropped ${droppedId}, whose member record still exists`);
    }
  };
}

/** No node is evicted while its lease is valid, and no removed member record is created again. */
function createEvictionCheck({ servers, timing: { simulator } }: Cluster): WriteListener {
  const creatorsByKey = new Map<string, SimulatedProcess | undefined>();
  return ({ key, previousValue, value, process }) => {
    if (!key.startsWith(MEMBER_PREFIX)) return;
    if (previousValue === undefined && value !== undefined) {
      if (creatorsByKey.has(key)) simulator.reportViolation(`${key} was created again after its removal`);
      creatorsByKey.set(key, process);
    }
    const creator = creatorsByKey.get(key);
    if (value !== undefined || previousValue === undefined || creator === process) return;
    const { role } = JSON.parse(previousValue) as { role: string };
    if (role !== "joining") simulator.incrementCounter(`evictions/${role}`);
    const inspector = servers.get(creator!.host)?.inspector;
    if (!inspector || key !== getMemberKey(inspector.getIncarnationId() ?? "")) return;
    simulator.incrementCounter("checks/evictions of a running node");
    if (inspector.hasValidLease()) simulator.reportViolation(`${key} was evicted while its lease was valid`);
  };
}

/** The entry of an entity in the pending-work index always covers the pending work in its record. */
function createPendingWorkIndexCheck({ records, timing: { simulator } }: Cluster): WriteListener {
  const requiredByPath = new Map<string, WakeupRequirement | undefined>();
  const indexedByPath = new Map<string, WakeupRequirement | undefined>();
  const getRequirement = (key: string, value: string) => {
    if (records.isOverriddenByPurge(key)) return undefined;
    const requirement = getRecordWakeupRequirement(decodeEntityRecord(value, key));
    return satisfiesRequirement(NO_WAKEUP_REQUIREMENT, requirement) ? undefined : requirement;
  };
  return ({ key, value }) => {
    let path: string;
    if (key.startsWith(PENDING_WORK_INDEX_PREFIX)) {
      // The segment after the prefix is the bucket.
      path = key.slice(key.indexOf("/", PENDING_WORK_INDEX_PREFIX.length) + 1);
      indexedByPath.set(path, value === undefined ? undefined : decodeIndexEntry(value));
      if (value === undefined) simulator.incrementCounter("coverage/index entries removed");
    } else if (key.startsWith(RECORD_PREFIX)) {
      path = key.slice(RECORD_PREFIX.length);
      requiredByPath.set(path, value === undefined ? undefined : getRequirement(key, value));
    } else {
      return;
    }
    const required = requiredByPath.get(path);
    if (!required) return;
    simulator.incrementCounter("checks/index entries that cover pending work");
    const indexed = indexedByPath.get(path);
    if (!satisfiesRequirement(indexed ?? NO_WAKEUP_REQUIREMENT, required))
      simulator.reportViolation(
        `the pending-work index has ${JSON.stringify(indexed)} for ${path}, which requires ${JSON.stringify(required)}`,
      );
  };
}
