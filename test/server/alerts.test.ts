/** test/server/monitoring.test.ts checks that every metric in these rules exists. */
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import type { ClusterFinding } from "../../hotspots/health.ts";

const rules: { alert: string; expr: string; labels: { severity: string } }[] = parse(
  readFileSync("deploy/alerts.yml", "utf8"),
).groups[0].rules;

/** The compiler requires an entry for each kind. */
const IS_OUTAGE_BY_KIND: Record<ClusterFinding["kind"], boolean> = {
  "store-down": true,
  "no-live-node": true,
  "node-down": true,
  "node-unreachable": true,
  "unowned-shards": true,
  "calls-timing-out": false,
  "calls-unavailable": false,
  "calls-overloaded": false,
  "calls-rate-limited": false,
  quarantine: false,
  "missing-method": false,
  "overdue-timers": false,
  "stuck-outbox": false,
  "stuck-tasks": false,
  "stuck-workflows": false,
  "paused-workflows": false,
  "dead-letters": false,
  "hot-entity": false,
  "slow-entity": false,
  "contended-entity": false,
  "skewed-shard-key": false,
  "hot-shard": false,
  "overloaded-node": false,
  "saturated-router": false,
  herd: false,
  "timer-storm": false,
};

test.for(["absent(shardling_cluster_up)", "min(shardling_cluster_up) == 0"])(
  "an outage pages, also if every process is down: %s",
  (expression) => {
    expect(rules.find(({ expr }) => expr === expression)?.labels.severity).toBe("page");
  },
);

test("exactly 1 rule selects each kind of finding that is not an outage", () => {
  const selectedKinds = rules.flatMap(({ expr }) => /kind=~"(.+?)"/.exec(expr)?.[1]!.split("|") ?? []);
  const expectedKinds = Object.entries(IS_OUTAGE_BY_KIND).flatMap(([kind, isOutage]) =>
    isOutage ? [] : kind,
  );
  expect(selectedKinds.toSorted()).toEqual(expectedKinds.toSorted());
});
