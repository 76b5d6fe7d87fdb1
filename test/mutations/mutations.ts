import { journalMutations } from "./journal-mutations.ts";
import { taskMutations } from "./task-mutations.ts";
import { transactionMutations } from "./transaction-mutations.ts";
import { workflowMutations } from "./workflow-mutations.ts";

/** A safety rule, the edits that remove it from the source, and the race test that must then fail. */
export interface Mutation {
  rule: string;
  edits: [file: string, original: string, replacement: string][];
  /** The title of a test in test/races. */
  failingTest: string;
}

const COMMAND_PROCESSOR = "shard-node/activation/command-processor.ts";
const COMMITTER = "shard-node/persistence/durable-committer.ts";
const COORDINATOR = "cluster/coordinator/coordinator.ts";
const HANDOFF = "cluster/coordinator/handoff.ts";
const INDEX_WRITER = "shard-node/pending-work/index-writer.ts";
const LEASE = "cluster/membership/lease.ts";
const OUTPUT_GATE = "shard-node/activation/output-gate.ts";
const WRITE_OUTCOME = "shard-node/persistence/resolve-write-outcome.ts";

export const mutations: Mutation[] = [
  ...journalMutations,
  ...taskMutations,
  ...transactionMutations,
  ...workflowMutations,
  {
    rule: "a record is written by compare-and-set on the revision that was read",
    edits: [
      [
        COMMITTER,
        "groupWriter.addPut(write)",
        "void store.get(write.key).then((stored) => groupWriter.addPut({ ...write, expected: stored?.revision ?? 0 }))",
      ],
    ],
    failingTest: "an evicted owner writes from its stale record",
  },
  {
    rule: "a read cannot resolve an unknown write outcome",
    edits: [[WRITE_OUTCOME, 'let hasConflicted = firstOutcome === "conflict";', "let hasConflicted = true;"]],
    failingTest: "a write with an unknown outcome commits just after a read that does not show it",
  },
  {
    rule: "a new revision counts as this writer's only if it has this write id",
    edits: [[WRITE_OUTCOME, "stored?.value === value", "stored"]],
    failingTest: "a write with an unknown outcome conflicts with a delayed write of the previous owner",
  },
  {
    rule: "retired pages are removed only under a valid lease",
    edits: [["shard-node/pages/page-collector.ts", "await services.outputGate.waitForValidLease();", ""]],
    failingTest: "the flush of an evicted owner commits after the new owner has read the record",
  },
  {
    rule: "a handler pins the pages of its snapshot",
    edits: [["shard-node/pages/page-set.ts", ", ...this.pinCountsByVersion.keys()", ""]],
    failingTest: "a flush replaces the page that a slow query is about to read",
  },
  {
    rule: "a missing page is damage only while its record is loaded",
    edits: [["shard-node/pages/page-reader.ts", "throw pageSet.isClosed", "throw false"]],
    failingTest: "the next owner removes the page that a slow query on the previous owner is about to read",
  },
  {
    rule: "after a reload, the dedup table decides which commands run again",
    edits: [
      [
        COMMAND_PROCESSOR,
        "dedupTable.lookupCall(invocation.call, wallNow)",
        'invocation.isInDoubt ? { kind: "new" } : dedupTable.lookupCall(invocation.call, wallNow)',
      ],
    ],
    failingTest: "a write with an unknown outcome has committed, and another writer has updated the record",
  },
  {
    rule: "a failure that is not stored leaves the outcome of a resent call unknown",
    edits: [["rpc/client/rpc-client.ts", "isInFlight || pending.call.resent", "isInFlight"]],
    failingTest: "the first attempt of a call arrives after its resend failed transiently",
  },
  {
    rule: "a call below its caller's low watermark never runs",
    edits: [["shard-node/dedup/dedup-table.ts", "sequence < entry.lowWatermark", "false"]],
    failingTest: "the first attempt of a call arrives after its reply was pruned and the entity passivated",
  },
  {
    rule: "the low watermark is stored in the record",
    edits: [
      [
        "store/records/dedup-entry.ts",
        "lowWatermark,\n      fingerprint,\n      sequences",
        "0,\n      fingerprint,\n      sequences",
      ],
    ],
    failingTest: "the first attempt of a call arrives after its reply was pruned and the entity passivated",
  },
  {
    rule: "the low watermark is the caller's oldest pending call",
    edits: [["rpc/client/flow-control.ts", "queue.oldest!.call.sequence", "pending.call.sequence"]],
    failingTest: "a later call commits while an earlier call waits for its lost reply",
  },
  {
    rule: "a re-sent command always writes",
    edits: [[COMMAND_PROCESSOR, 'call.resent || call.idempotencyKey !== ""', 'call.idempotencyKey !== ""']],
    failingTest: "a re-sent command throws while the write of its first attempt is in flight",
  },
  {
    rule: "a command with an idempotency key always writes",
    edits: [[COMMAND_PROCESSOR, 'call.resent || call.idempotencyKey !== ""', "call.resent"]],
    failingTest:
      "a retry with the same idempotency key throws while the write of the first attempt is in flight",
  },
  {
    rule: "the output gate checks the lease",
    edits: [[OUTPUT_GATE, "if (this.lease.isValid()) this.send", "if (!this.isClosed) this.send"]],
    failingTest: "an owner that is unaware of its eviction receives a query",
  },
  {
    rule: "eviction fails the replies that the output gate holds",
    edits: [
      [
        OUTPUT_GATE,
        "if (this.lease.isValid()) this.send",
        "if (this.lease.isValid() || this.isClosed) this.send",
      ],
    ],
    failingTest: "an owner learns of its eviction while its output gate holds a reply",
  },
  {
    rule: "a node rejoins as a new incarnation",
    edits: [
      [
        LEASE,
        "const incarnation = runtime.createUniqueId();",
        "const incarnation = (runtime.name ??= runtime.createUniqueId());",
      ],
    ],
    failingTest: "an evicted node rejoins while its stale table still assigns it the shard",
  },
  {
    rule: "a lease runs from the time its renewal was sent",
    edits: [[LEASE, "validUntil = sentAt +", "validUntil = this.runtime.now() +"]],
    failingTest: "the response to a lease renewal arrives after the eviction",
  },
  {
    rule: "a lease runs on the monotonic clock",
    edits: [
      [LEASE, "this.runtime.now() < state.validUntil", "this.runtime.wallNow() < state.validUntil"],
      [LEASE, "const sentAt = this.runtime.now();", "const sentAt = this.runtime.wallNow();"],
    ],
    failingTest: "a wall clock step of -60000 ms does not affect deadlines or leases",
  },
  {
    rule: "the failure detector counts only time in which its own renewals succeed",
    edits: [[COORDINATOR, "members, this.lease.getHealthyTimeMs()", "members, this.runtime.now()"]],
    failingTest: "a store outage ends for one node before another",
  },
  {
    rule: "the coordinator updates the table revision that it read before the members",
    edits: [
      [
        "cluster/shard-table-cache.ts",
        "this.store.put(TABLE_KEY, value, revision)",
        "this.store.put(TABLE_KEY, value, this.revision)",
      ],
    ],
    failingTest: "a coordinator's member list is older than the shard table",
  },
  {
    rule: "the coordinator reads a member's record, after the table, before it removes the member",
    edits: [[COORDINATOR, "(await this.areMissingNodesRemoved(table, liveNodes))", "true"]],
    failingTest: "a stale member list omits a node that owns shards",
  },
  {
    rule: "a shard is reassigned only after its owner has acknowledged the fence",
    edits: [[HANDOFF, "hasAcked(liveNodes, owner, handoff.fencedAtVersion)", "true"]],
    failingTest: "a handoff starts while the owner cannot read the shard table",
  },
  {
    rule: "an owner serves a shard until the target has acknowledged the offer",
    edits: [[HANDOFF, "hasAcked(liveNodes, handoff.to, handoff.offeredAtVersion)", "true"]],
    failingTest: "a handoff targets a node that has just crashed",
  },
  {
    rule: "a redirected handoff is offered again",
    edits: [
      [
        "placement/steps.ts",
        "...handoff, to, offeredAtVersion: version }",
        "offeredAtVersion: version, ...handoff, to }",
      ],
    ],
    failingTest: "a handoff is redirected to a node that has just crashed",
  },
  {
    rule: "a released shard is served again until its new target has acknowledged the offer",
    edits: [
      [
        HANDOFF,
        "canProceed ? assignShard(shard, target) : unfenceShard(shard, handoff)",
        "assignShard(shard, target)",
      ],
    ],
    failingTest: "a fenced shard is redirected to a node that has just crashed",
  },
  {
    rule: "a handoff completes without the coordinator",
    edits: [[COORDINATOR, "completeHandoffs(table, liveNodes)", "undefined"]],
    failingTest: "the coordinator crashes during a handoff between two other nodes",
  },
  {
    rule: "the index entry is written before the record",
    edits: [
      [COMMITTER, "return this.indexEntry.upsertBeforeCommit", "void this.indexEntry.upsertBeforeCommit"],
    ],
    failingTest: "an owner crashes while its index write is in flight",
  },
  {
    rule: "the index entry is written even if it already suffices",
    edits: [
      [
        INDEX_WRITER,
        "const merged = {",
        "if (stored && satisfiesRequirement(current, requirement)) return !!(this.satisfiedRequirement = current);\nconst merged = {",
      ],
    ],
    failingTest: "the previous owner's removal of an index entry executes after a new timer needs the entry",
  },
  {
    rule: "the lease is checked between the index entry and the record",
    edits: [
      [
        INDEX_WRITER,
        "const { runtime, outputGate } = this.services;",
        "const { runtime } = this.services, outputGate = { waitForValidLease() {} };",
      ],
    ],
    failingTest: "an index write commits after the next owner has scanned the index",
  },
  {
    rule: "the record is rewritten before its index entry is removed",
    edits: [
      [
        INDEX_WRITER,
        "await this.rewriteRecord()",
        "(this.satisfiedRequirement = this.committer.record.committedWakeupRequirement)",
      ],
    ],
    failingTest: "a write with a timer commits after the next owner has found no pending work",
  },
  {
    rule: "an index entry is removed at the revision that was read before the rewrite",
    edits: [[INDEX_WRITER, "store.remove(key, revision)", "store.remove(key, await this.readRevision(key))"]],
    failingTest: "the previous owner resumes index compaction after a new timer needs the entry",
  },
  {
    rule: "a record that predates a purge is never loaded",
    edits: [["shard-node/purge/purge-markers.ts", "(record.purgeCount ?? 0) >= marker.purgeCount", "true"]],
    failingTest: "a dead owner's first write commits after a purge",
  },
  {
    rule: "a write without a valid lease is checked against the purge marker",
    edits: [
      [COMMITTER, "this.revision === ABSENT || !this.services.outputGate.isOpen", "this.revision === ABSENT"],
    ],
    failingTest: "an evicted owner's second write follows a first one that commits after a purge",
  },
  {
    rule: "an evicted owner removes its write that a purge has overtaken",
    edits: [[COMMITTER, "lateWrite && !record.pageSet", "false"]],
    failingTest: "an evicted owner's first write commits after a purge",
  },
  {
    rule: "an unfinished purge has an index entry",
    edits: [
      [
        "shard-node/persistence/loaded-record.ts",
        "isPurging || this.needsPageCollection",
        "this.needsPageCollection",
      ],
    ],
    failingTest: "an owner crashes as its purge removes the record",
  },
  {
    rule: "an index partition refuses a sender's earlier batch",
    edits: [
      ["shard-node/indexes/index-entity.ts", "batchNumber < (fence.batchNumbers[sender] ?? 0)", "false"],
    ],
    failingTest: "a batch of index updates arrives after a later batch of the same node",
  },
  {
    rule: "an index partition refuses a batch from an earlier shard table",
    edits: [["shard-node/indexes/index-entity.ts", "tableVersion < fence.tableVersion", "false"]],
    failingTest: "a former owner's index update arrives after the new owner has removed the row",
  },
  {
    rule: "a write that lost a claim is fenced off by a new revision of its record",
    edits: [
      [
        "shard-node/persistence/resolve-write-outcome.ts",
        "const result = await store.put(key, stored",
        'if (key) return { outcome: "superseded", stored };\nconst result = await store.put(key, stored',
      ],
    ],
    failingTest:
      "a write that takes a unique key commits after its command was rejected and the key is free again",
  },
  {
    rule: "a write that adds a unique row puts its claim, even if the claim exists",
    edits: [
      ["shard-node/indexes/claim-check.ts", "claimWrites.push(", "if (revision === 0) claimWrites.push("],
    ],
    failingTest: "an entity takes its former key again while the removal of that claim is in flight",
  },
  {
    rule: "a claim is removed only if no record has its row",
    edits: [["shard-node/indexes/claims.ts", "if (holder) return;", ""]],
    failingTest: "an entity takes a released key before its former holder reads the claim to remove it",
  },
  {
    rule: "a unique index accepts no new key until its backfill has visited every entity",
    edits: [["shard-node/indexes/claim-check.ts", "isNewKey && !indexStatus", "false && !indexStatus"]],
    failingTest: "a command takes the unique key of an entity that the backfill has not visited",
  },
  {
    rule: "a backfill waits until the index has each entity's rows",
    edits: [["store/records/pending-work.ts", "item.at <= at", "false"]],
    failingTest: "a backfill has visited every entity while a row is still undelivered",
  },
  {
    rule: "a node sends index updates only under a valid lease",
    edits: [
      [
        "shard-node/node/incarnation.ts",
        "outputGate.isOpen ? ownership.table : undefined",
        "ownership.table",
      ],
    ],
    failingTest: "an evicted node reads the new shard table while an index update waits for its batch",
  },
  {
    rule: "a backfill rewrites a record even if no row changes",
    edits: [["shard-node/indexes/row-changes.ts", "isBackfill || updates", "updates"]],
    failingTest:
      "the write of an evicted node without the index commits after the backfill has visited its entity",
  },
];

/** Returns the new text of each file that the mutation changes. Throws unless each edit matches exactly once. */
export function applyMutation(
  { rule, edits }: Mutation,
  readFile: (file: string) => string,
): Map<string, string> {
  const textByFile = new Map<string, string>();
  for (const [file, original, replacement] of edits) {
    const parts = (textByFile.get(file) ?? readFile(file)).split(original);
    if (parts.length !== 2)
      throw new Error(
        `the edit for "${rule}" must match once, and ${file} has ${parts.length - 1} matches of: ${original}`,
      );
    textByFile.set(file, parts.join(replacement));
  }
  return textByFile;
}
