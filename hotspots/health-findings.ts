/** Builds each kind of health finding, with its `cause` and `remedy` sentences. The field names are public JSON. */
import { formatCount } from "../core/format.ts";
import { decodeId, type EncodedId, type EntityId, formatEntityLabel } from "../core/ids.ts";
import { getWorkflowName } from "../core/workflow-type.ts";
import { formatSeconds, formatWholePercent, roundMetric } from "./format.ts";
import { CALL_WINDOW_MS, type CallFailureCode, type CallFailures } from "./health-report.ts";
import { BACKFILL_METHOD, type PendingWorkRow } from "./pending-work-report.ts";

type CallFailureKind = "calls-timing-out" | "calls-unavailable" | "calls-overloaded" | "calls-rate-limited";
export type PendingWorkKind =
  | "missing-method"
  | "overdue-timers"
  | "stuck-outbox"
  | "stuck-tasks"
  | "dead-letters"
  | "stuck-workflows"
  | "paused-workflows";

export type HealthFinding = { cause: string; remedy: string } & (
  | { kind: "store-down"; store: "cluster" | "state" }
  | { kind: "no-live-node" }
  | { kind: "node-down"; node: string; ageMs: number }
  | { kind: "node-unreachable"; node: string; address: string }
  | { kind: "unowned-shards"; count: number }
  | { kind: CallFailureKind; count: number; share: number }
  /** Without `id`, it applies to every entity of the type. */
  | { kind: "quarantine"; type: string; method: string; id?: EntityId }
  | { kind: PendingWorkKind; type: string; method: string; count: number; ageMs?: number }
);

export interface QuarantinedMethod extends EncodedId {
  type: string;
  method: string;
  node: string;
  scope: "method" | "entity";
}

interface StaleNode {
  name: string;
  ageMs: number;
}

const MAX_LISTED_NAMES = 3;

function formatNodeNames(names: string[]): string {
  const omittedCount = names.length - MAX_LISTED_NAMES;
  const list = names.toSorted().slice(0, MAX_LISTED_NAMES).join(", ");
  return `${names.length === 1 ? "node" : "nodes"} ${list}${omittedCount > 0 ? ` and ${omittedCount} more` : ""}`;
}

const formatAge = (ageMs: number) => formatSeconds(ageMs / 1000);
const STORE_REMEDY = "Restore the store, or free space on its disk. Every process reconnects automatically.";

export function createClusterStoreFinding(message: string): HealthFinding {
  return {
    kind: "store-down",
    store: "cluster",
    cause: `this router cannot use the cluster store: ${message}`,
    remedy: STORE_REMEDY,
  };
}

export function createStateStoreFinding(
  failures: { node: string; message: string }[],
  isSeparate: boolean,
): HealthFinding {
  const store = isSeparate ? "state" : "cluster";
  const nodeNames = formatNodeNames(failures.map(({ node }) => node));
  return {
    kind: "store-down",
    store,
    cause: `${nodeNames} cannot write to the ${store} store: ${failures[0]!.message}`,
    remedy: STORE_REMEDY,
  };
}

export function createNoLiveNodeFinding(staleNodes: StaleNode[]): HealthFinding {
  const nodeNames = formatNodeNames(staleNodes.map(({ name }) => name));
  const ageMs = Math.min(...staleNodes.map((node) => node.ageMs));
  return {
    kind: "no-live-node",
    cause: `no node is running${staleNodes.length > 0 ? `; the last heartbeat of ${nodeNames} is at least ${formatAge(ageMs)} old` : ""}`,
    remedy: "Start a node with `shardling node`. If nodes are running, check their logs and their --store.",
  };
}

export function createNodeDownFinding(node: StaleNode & { shardCount: number }): HealthFinding {
  const { name, ageMs, shardCount } = node;
  return {
    kind: "node-down",
    node: name,
    ageMs: Math.round(ageMs),
    cause: `node ${name} owns ${formatCount(shardCount, "shard")}, and its last heartbeat is at least ${formatAge(ageMs)} old`,
    remedy: "The other nodes take over when its lease (--lease-ms) expires. Check its process and its log.",
  };
}

export function createNodeUnreachableFinding(
  node: string,
  { address, message }: { address: string; message: string },
): HealthFinding {
  return {
    kind: "node-unreachable",
    node,
    address,
    cause: `node ${node} is running and owns shards, but this router cannot connect to it at ${address}: ${message}`,
    remedy: "Check the node's --advertise address, the firewall between them, and their credentials.",
  };
}

export function createUnownedShardsFinding(count: number): HealthFinding {
  return {
    kind: "unowned-shards",
    count,
    cause: `no node owns ${formatCount(count, "shard")}`,
    remedy: "Calls are buffered until a node takes over. If this persists, check the nodes' logs.",
  };
}

const CALL_FAILURE_TEXTS: Record<CallFailureCode, [kind: CallFailureKind, outcome: string, remedy: string]> =
  {
    timeout: [
      "calls-timing-out",
      "timed out",
      "Look for slow entities and store waits in `shardling hotspots`, or raise the callers' `timeoutMs`.",
    ],
    unavailable: [
      "calls-unavailable",
      "failed with `unavailable`",
      "Check that routers can reach each node at its --advertise address, and read the nodes' logs.",
    ],
    overloaded: [
      "calls-overloaded",
      "failed with `overloaded`",
      "Find the busy entity or node with `shardling hotspots`, then reduce its load or add nodes.",
    ],
    rate_limited: [
      "calls-rate-limited",
      "exceeded a rate limit",
      "If these calls are legitimate, raise the limit with `shardling limits set`.",
    ],
  };

export function createCallFailureFinding(
  { code, count, message }: CallFailures,
  share: number,
): HealthFinding {
  const [kind, outcome, remedy] = CALL_FAILURE_TEXTS[code];
  return {
    kind,
    count,
    share: roundMetric(share),
    cause:
      `${formatCount(count, "call")} (${formatWholePercent(share)} of all) ${outcome} in the last ` +
      `${formatAge(CALL_WINDOW_MS)}, for example: ${message}`,
    remedy,
  };
}

export function createQuarantineFinding(entry: QuarantinedMethod): HealthFinding {
  const { type, method, node, scope } = entry;
  const label = formatEntityLabel(type, entry);
  return {
    kind: "quarantine",
    type,
    method,
    ...(scope === "entity" && { id: decodeId(entry) }),
    cause:
      scope === "entity"
        ? `${method} is quarantined on ${label}, because it blocked or crashed node ${node}`
        : `${method} is quarantined on every ${type}, because it blocked or crashed node ${node} on ${label}`,
    remedy: `Fix the handler and deploy it, or run \`shardling quarantine release ${type} ${method}\`.`,
  };
}

export function createPendingWorkFinding(kind: PendingWorkKind, row: PendingWorkRow): HealthFinding {
  const { type, method, count, oldestAgeMs, deadLetterCount, lastError } = row;
  const target = method === "" ? type : `${type}.${method}`;
  const formatRuns = (runCount: number) =>
    `${formatCount(runCount, "run")} of workflow ${getWorkflowName(type)} ${runCount === 1 ? "is" : "are"}`;
  if (kind === "paused-workflows") {
    return {
      kind,
      type,
      method,
      count: deadLetterCount,
      cause: `${formatRuns(deadLetterCount)} paused: ${lastError}`,
      remedy: "List them with `shardling workflows`, fix the cause, then retry or cancel them.",
    };
  }
  if (kind === "dead-letters") {
    return {
      kind,
      type,
      method,
      count: deadLetterCount,
      cause: `${target} has ${formatCount(deadLetterCount, "dead letter")}`,
      remedy: "List them with `shardling dead-letters`, then replay or discard them.",
    };
  }
  const items = `${formatCount(count, row.kind === "index" ? "index update" : row.kind)} for ${target}`;
  const fields = { kind, type, method, count, ageMs: Math.round(oldestAgeMs) };
  if (kind === "stuck-workflows") {
    return {
      ...fields,
      cause: `${formatRuns(count)} stuck, the oldest for ${formatAge(oldestAgeMs)}`,
      remedy:
        "Find them with `shardling pending`, and their failing step with `shardling workflows`. It is retried automatically.",
    };
  }
  if (kind === "missing-method" && row.kind === "task") {
    return {
      ...fields,
      cause: `${items} cannot run, because the running code has no such task`,
      remedy: "Deploy code that exports the task, or list and drop the work with `shardling pending`.",
    };
  }
  if (kind === "missing-method") {
    return {
      ...fields,
      cause: `${items} cannot run, because the running code has no such method`,
      remedy: "Deploy code that has the method, or list and redirect the work with `shardling pending`.",
    };
  }
  const state = kind === "overdue-timers" ? "overdue" : kind === "stuck-tasks" ? "unfinished" : "undelivered";
  return {
    ...fields,
    cause:
      `${items} ${count === 1 ? "is" : "are"} ${state}, the oldest for ${formatAge(oldestAgeMs)}` +
      (lastError === undefined ? "" : `: ${lastError}`),
    remedy: `List the work with \`shardling ${method === BACKFILL_METHOD ? "indexes" : "pending"}\`, and fix the cause. It is retried automatically.`,
  };
}
