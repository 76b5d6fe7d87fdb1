/**
 * Computes the cluster's health from evidence. `status`, `hotspots`, the metrics, the log and the dashboard all show
 * this result. The field names of `Health` and `HealthFinding` are public JSON.
 */
import { sumBy } from "../core/collections/sum.ts";
import { formatCount } from "../core/format.ts";
import { getWorkflowName } from "../core/workflow-type.ts";
import type { BurstFinding } from "./burst-findings.ts";
import type { Finding } from "./finding-text.ts";
import {
  createCallFailureFinding,
  createClusterStoreFinding,
  createNodeDownFinding,
  createNoLiveNodeFinding,
  createNodeUnreachableFinding,
  createPendingWorkFinding,
  createQuarantineFinding,
  createStateStoreFinding,
  createUnownedShardsFinding,
  type HealthFinding,
  type PendingWorkKind,
  type QuarantinedMethod,
} from "./health-findings.ts";
import { CALL_FAILURE_CODES, type CallOutcomes, type HealthReport } from "./health-report.ts";
import type { PendingWorkRow } from "./pending-work-report.ts";

/** A timer or outbox item is stuck after this long. It exceeds any failover, handoff or call timeout by default. */
export const STUCK_WORK_AGE_MS = 60_000;
/** Failed calls are a finding at `minCount` and `minShare` of all calls, or at `majorityShare` however few they are. */
const CALL_FAILURES = { minCount: 5, minShare: 0.01, majorityShare: 0.5 };

/** "unconfirmed": the router has not yet observed the member for long enough to know. */
export type Liveness = "live" | "unconfirmed" | "down";

export interface MemberEvidence {
  name: string;
  liveness: Liveness;
  /** A lower bound on the time since the member last wrote to the store. */
  ageMs: number;
  /** Undefined if it is missing or stale. */
  report: HealthReport | undefined;
}

export interface NodeEvidence extends MemberEvidence {
  shardCount: number;
  /** Set if the node is running, but the router has been unable to connect to it for about 3 s. */
  connectionFailure?: { address: string; message: string } | undefined;
}

export interface HealthEvidence {
  /** Why the router cannot use the cluster store. If it is set, the other evidence is outdated. */
  clusterStoreFailure: string | undefined;
  hasSeparateStateStore: boolean;
  /** Those in the shard table that have a member record. */
  nodes: NodeEvidence[];
  routers: MemberEvidence[];
  shardCount: number;
  movingShardCount: number;
  quarantine: readonly QuarantinedMethod[];
}

export type ClusterFinding = HealthFinding | Finding | BurstFinding;

export interface Health {
  /** "down": some or all shards cannot be served. "degraded": all are served, but there are findings. */
  state: "healthy" | "degraded" | "down" | "unknown";
  headline: string;
  /** Every shard is served and none is moving. `status --check` fails otherwise. */
  ready: boolean;
  /** Outages come first. */
  findings: ClusterFinding[];
}

const OUTAGE_HEADLINES = new Map<ClusterFinding["kind"], string>([
  ["store-down", "Store down"],
  ["no-live-node", "No nodes"],
  ["node-down", "Node down"],
  ["node-unreachable", "Node unreachable"],
  ["unowned-shards", "Unowned shards"],
]);

function diagnoseNodes({ nodes, shardCount, hasSeparateStateStore }: HealthEvidence): HealthFinding[] {
  const runningNodes = nodes.filter((node) => node.liveness !== "down");
  if (runningNodes.length === 0) return [createNoLiveNodeFinding(nodes)];
  // A node without shards, such as a drained one, can fail without affecting a call.
  const owners = nodes.filter((node) => node.shardCount > 0);
  const storeFailures = owners.flatMap(({ name, liveness, report }) =>
    liveness === "live" && report?.stateStoreFailure !== undefined
      ? { node: name, message: report.stateStoreFailure }
      : [],
  );
  const unownedCount = shardCount - sumBy(nodes, (node) => node.shardCount);
  return [
    ...(storeFailures.length > 0 ? [createStateStoreFinding(storeFailures, hasSeparateStateStore)] : []),
    ...owners.filter((node) => node.liveness === "down").map(createNodeDownFinding),
    ...owners.flatMap(({ name, liveness, connectionFailure }) =>
      liveness === "live" && connectionFailure ? createNodeUnreachableFinding(name, connectionFailure) : [],
    ),
    ...(unownedCount > 0 ? [createUnownedShardsFinding(unownedCount)] : []),
  ];
}

function diagnoseCalls(outcomes: CallOutcomes[]): HealthFinding[] {
  const { minCount, minShare, majorityShare } = CALL_FAILURES;
  const replyCount = sumBy(outcomes, (outcome) => outcome.replyCount);
  const allFailures = outcomes.flatMap((outcome) => outcome.failures);
  return CALL_FAILURE_CODES.flatMap((code) => {
    const failures = allFailures.filter((failure) => failure.code === code);
    const count = sumBy(failures, (failure) => failure.count);
    const share = count / Math.max(1, replyCount);
    if (share < (count >= minCount ? minShare : majorityShare)) return [];
    return createCallFailureFinding({ code, count, message: failures.at(-1)!.message }, share);
  });
}

/** A method that is quarantined on a whole type has an entry for each entity that caused it, but is 1 finding. */
function diagnoseQuarantine(entries: readonly QuarantinedMethod[]): HealthFinding[] {
  const groups = Map.groupBy(entries, ({ type, method, scope, id }) =>
    JSON.stringify([type, method, scope === "entity" ? id : null]),
  );
  return [...groups.values()].map((group) => createQuarantineFinding(group.at(-1)!));
}

function mergePendingWork(rows: PendingWorkRow[]): PendingWorkRow {
  const oldest = rows.reduce((a, b) => (b.oldestAgeMs > a.oldestAgeMs ? b : a));
  return {
    ...oldest,
    count: sumBy(rows, (row) => row.count),
    deadLetterCount: sumBy(rows, (row) => row.deadLetterCount),
  };
}

const STUCK_KINDS: Partial<Record<PendingWorkRow["kind"], PendingWorkKind>> = {
  timer: "overdue-timers",
  task: "stuck-tasks",
};

/** A run's timer has the method "resume". A paused run has a dead letter of the method "retry" instead. */
const isRunRow = (row: Pick<PendingWorkRow, "type" | "method">, method: string) =>
  row.method === method && getWorkflowName(row.type) !== undefined;

/** The findings that `row` contributes to. A node reports only rows that have any. */
export function classifyPendingWork({ kind, count, oldestAgeMs, ...row }: PendingWorkRow) {
  const kinds: PendingWorkKind[] = [];
  if (count > 0 && row.isMethodMissing) kinds.push("missing-method");
  else if (count > 0 && oldestAgeMs >= STUCK_WORK_AGE_MS)
    kinds.push(isRunRow(row, "resume") ? "stuck-workflows" : (STUCK_KINDS[kind] ?? "stuck-outbox"));
  if (row.deadLetterCount > 0) kinds.push(isRunRow(row, "retry") ? "paused-workflows" : "dead-letters");
  return kinds;
}

/** Returns 1 finding per kind and method, for the rows of all nodes. */
function diagnosePendingWork(rows: PendingWorkRow[]): HealthFinding[] {
  const entries = rows.flatMap((row) => classifyPendingWork(row).map((kind) => ({ kind, row })));
  const groups = Map.groupBy(entries, ({ kind, row }) => JSON.stringify([kind, row.type, row.method]));
  return [...groups.keys()].sort().map((key) => {
    const group = groups.get(key)!;
    return createPendingWorkFinding(group[0]!.kind, mergePendingWork(group.map(({ row }) => row)));
  });
}

function diagnoseHealth(evidence: HealthEvidence): HealthFinding[] {
  const { clusterStoreFailure, nodes, routers, quarantine } = evidence;
  if (clusterStoreFailure !== undefined) return [createClusterStoreFinding(clusterStoreFailure)];
  const reports = [...nodes, ...routers].flatMap(
    ({ liveness, report }) => (liveness === "live" && report) || [],
  );
  return [
    ...diagnoseNodes(evidence),
    ...diagnoseCalls(reports.map((report) => report.calls)),
    ...diagnoseQuarantine(quarantine),
    ...diagnosePendingWork(reports.flatMap((report) => report.pendingWork ?? [])),
  ];
}

/** `loadFindings` are those of `diagnoseLoad` and `diagnoseBursts`. */
export function computeHealth(evidence: HealthEvidence, loadFindings: ClusterFinding[] = []): Health {
  const findings = [...diagnoseHealth(evidence), ...loadFindings];
  const outage = findings.find(({ kind }) => OUTAGE_HEADLINES.has(kind));
  if (outage) return { state: "down", headline: OUTAGE_HEADLINES.get(outage.kind)!, ready: false, findings };
  const owners = evidence.nodes.filter((node) => node.shardCount > 0);
  if (owners.length === 0 || owners.some((node) => node.liveness === "unconfirmed"))
    return { state: "unknown", headline: "Checking", ready: false, findings };
  const ready = evidence.movingShardCount === 0;
  if (findings.length === 0) return { state: "healthy", headline: "Healthy", ready, findings };
  return { state: "degraded", headline: formatCount(findings.length, "finding"), ready, findings };
}
