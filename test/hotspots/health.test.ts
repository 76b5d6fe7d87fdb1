import { expect, test } from "vitest";
import type { HealthReport } from "../../hotspots/health-report.ts";
import { computeHealth, type NodeEvidence, STUCK_WORK_AGE_MS } from "../../hotspots/health.ts";
import type { PendingWorkRow } from "../../hotspots/pending-work-report.ts";
import { createQuarantineEntry } from "../fixtures/quarantine-entry.ts";

function createNode(name: string, report: Partial<HealthReport> = {}): NodeEvidence {
  const calls = { replyCount: 0, failures: [] };
  return { name, liveness: "live", ageMs: 0, shardCount: 1, report: { calls, ...report } };
}

function computeClusterHealth(nodes: NodeEvidence[], overrides = {}) {
  return computeHealth({
    clusterStoreFailure: undefined,
    hasSeparateStateStore: false,
    nodes,
    routers: [],
    shardCount: nodes.filter((node) => node.shardCount > 0).length,
    movingShardCount: 0,
    quarantine: [],
    ...overrides,
  });
}

const createRow = (overrides: Partial<PendingWorkRow>): PendingWorkRow => ({
  type: "account",
  method: "deposit",
  kind: "send",
  count: 2,
  oldestAgeMs: 0,
  deadLetterCount: 0,
  isMethodMissing: false,
  ...overrides,
});

test.for<[Partial<PendingWorkRow>, string[]]>([
  [{ oldestAgeMs: STUCK_WORK_AGE_MS - 1 }, []],
  [{ oldestAgeMs: STUCK_WORK_AGE_MS }, ["stuck-outbox"]],
  [{ oldestAgeMs: STUCK_WORK_AGE_MS, kind: "event" }, ["stuck-outbox"]],
  [{ oldestAgeMs: STUCK_WORK_AGE_MS, kind: "timer" }, ["overdue-timers"]],
  [{ oldestAgeMs: STUCK_WORK_AGE_MS, kind: "timer", isMethodMissing: true }, ["missing-method"]],
  [{ count: 0, deadLetterCount: 1 }, ["dead-letters"]],
])("pending work %j has the findings %j, and leaves the cluster ready", ([row, expectedKinds]) => {
  const { findings, ready } = computeClusterHealth([createNode("a", { pendingWork: [createRow(row)] })]);
  expect({ kinds: findings.map(({ kind }) => kind), ready }).toEqual({ kinds: expectedKinds, ready: true });
});

test("the stuck work of all nodes is 1 finding, with the age and error of the oldest item", () => {
  const nodes = [70_000, 90_000].map((oldestAgeMs) =>
    createNode("node", { pendingWork: [createRow({ oldestAgeMs, lastError: `error ${oldestAgeMs}` })] }),
  );
  expect(computeClusterHealth(nodes).findings).toMatchObject([
    { count: 4, cause: "4 sends for account.deposit are undelivered, the oldest for 90 s: error 90000" },
  ]);
});

test("calls refused for overload are a finding", () => {
  const failures = [{ code: "overloaded" as const, count: 10, message: "the mailbox is full" }];
  expect(computeClusterHealth([createNode("a", { calls: { replyCount: 100, failures } })])).toMatchObject({
    headline: "1 finding",
    findings: [{ kind: "calls-overloaded", share: 0.1 }],
  });
});

test("a method that is quarantined on a whole type is 1 finding without an id", () => {
  const quarantine = ["a", "b", "c"].map((id) => createQuarantineEntry(id, { scope: "method" }));
  const { findings } = computeClusterHealth([createNode("a")], { quarantine });
  expect(findings).toMatchObject([{ kind: "quarantine", type: "counter", method: "add" }]);
  expect(findings[0]).not.toHaveProperty("id");
});

test("a moving shard is healthy but not ready, and an unowned shard is an outage", () => {
  const nodes = [createNode("a")];
  expect(computeClusterHealth(nodes, { movingShardCount: 1 })).toMatchObject({
    state: "healthy",
    ready: false,
  });
  expect(computeClusterHealth(nodes, { shardCount: 2 })).toMatchObject({ state: "down", ready: false });
});

test("a node without shards can fail without an outage", () => {
  const drainedNode = { ...createNode("b"), shardCount: 0, liveness: "down" as const };
  expect(computeClusterHealth([createNode("a"), drainedNode]).state).toBe("healthy");
});
