import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { addNode, completeSteps, createBalancedTable, planAndComplete } from "../../bench/planner-model.ts";
import { planIsolation, planMove, planSplit, planUnpin } from "../../placement/operator-steps.ts";
import { planPlacement } from "../../placement/planner.ts";
import { predictBalance } from "../../placement/predict-balance.ts";
import { findShardIndex, getShardEnd, RING_SIZE } from "../../placement/ring.ts";
import {
  createEmptyTable,
  findShard,
  getTargetOwner,
  MAX_SHARDS,
  type Shard,
  type ShardTable,
} from "../../placement/shard-table.ts";
import { applySteps, type Step } from "../../placement/steps.ts";

const getMoveSteps = (steps: Step[]) => steps.filter((step) => step.kind === "move");
const getActiveNodes = (table: ShardTable) => table.nodes.filter((node) => node.state === "active");
const findActiveOwner = (table: ShardTable, shard: Shard) =>
  getActiveNodes(table).find((node) => node.incarnation === getTargetOwner(shard));
const markDraining = (table: ShardTable, name: string): ShardTable => ({
  ...table,
  nodes: table.nodes.map((node) => (node.name === name ? { ...node, state: "draining" } : node)),
});
/** All nodes join before the first plan. */
const createWeightedTable = (weights: number[]) =>
  planAndComplete(
    weights.reduce((table, weight) => addNode(table, undefined, weight), createEmptyTable("test")),
    { goal: "balance" },
  );

const keyHashArbitrary = fc.oneof(fc.nat(RING_SIZE - 1), fc.nat(20), fc.constant(RING_SIZE - 1));
const loadArbitrary = fc.oneof(fc.constant(0), fc.nat(100), fc.nat(100_000));
/** Includes owners that have left, handoffs in progress, pins to absent nodes, and nodes with the same name. */
const scenarioArbitrary = fc
  .record({
    nodes: fc.array(
      fc.record({
        name: fc.nat(9).map((index) => `n${index}`),
        weight: fc.constantFrom(1, 1, 0.1, 2.5, 8),
        state: fc.constantFrom("active", "active", "active", "draining"),
      }),
      { maxLength: 8 },
    ),
    shards: fc.uniqueArray(
      fc.record({
        start: keyHashArbitrary,
        owner: fc.option(fc.nat(8)),
        to: fc.oneof({ arbitrary: fc.constant(undefined), weight: 8 }, fc.option(fc.nat(8))),
        pin: fc.oneof({ arbitrary: fc.constant(undefined), weight: 5 }, fc.nat(9)),
        load: loadArbitrary,
      }),
      { minLength: 1, maxLength: 40, size: "max", selector: (shard) => shard.start },
    ),
    hotKeys: fc.array(fc.record({ keyHash: keyHashArbitrary, load: loadArbitrary })),
    hasLoad: fc.boolean(),
    isStable: fc.boolean(),
    goal: fc.constantFrom("assign", "balance", "adapt"),
  })
  .map(({ nodes, shards, hotKeys, hasLoad, isStable, goal }) => {
    const toIncarnation = (index: number | null) => (index === null ? null : `i${index}`);
    const sortedShards = shards.toSorted((a, b) => a.start - b.start);
    const table: ShardTable = {
      ...createEmptyTable("test"),
      nodes: nodes.map((node, index) => ({ ...node, incarnation: `i${index}`, address: "" })),
      shards: sortedShards.map(({ start, owner, to, pin }, index) => {
        const shard: Shard = { start: index === 0 ? 0 : start, owner: toIncarnation(owner) };
        if (owner !== null && to !== undefined)
          shard.handoff = {
            to: toIncarnation(to),
            startedAtVersion: 0,
            offeredAtVersion: 0,
            fencedAtVersion: 0,
          };
        if (pin !== undefined) shard.pin = `n${pin}`;
        return shard;
      }),
    };
    const load = hasLoad ? { shardLoads: sortedShards.map((shard) => shard.load), hotKeys } : undefined;
    return { table: isStable ? planAndComplete(table, { goal: "assign" }) : table, options: { goal, load } };
  });
const assertForAllScenarios = (check) =>
  fc.assert(fc.property(scenarioArbitrary, check), { seed: 1, numRuns: 400 });

describe("for any table and load", () => {
  test("the steps are valid and deterministic, and assign every shard if any node is active", async () => {
    await assertForAllScenarios(({ table, options }) => {
      const steps = planPlacement(table, options);
      expect(planPlacement(table, options)).toEqual(steps);
      const nextTable = applySteps(table, steps);
      const hasValidOwner = (shard: Shard) =>
        getActiveNodes(table).length > 0 ? findActiveOwner(nextTable, shard) : getTargetOwner(shard) === null;
      expect(nextTable.shards.every(hasValidOwner)).toBe(true);
      expect(steps.every((step) => step.reason !== "")).toBe(true);
      expect(planPlacement(nextTable, { goal: "assign" })).toEqual([]);
    });
  });

  test("a pinned shard keeps its pin and range, and is assigned to the pinned node if that is active", async () => {
    const listPinnedRanges = ({ shards }: ShardTable) =>
      shards.flatMap(({ start, pin }, index) =>
        pin ? [{ start, end: getShardEnd(shards, index), pin }] : [],
      );
    await assertForAllScenarios(({ table, options }) => {
      const nextTable = applySteps(table, planPlacement(table, options));
      expect(listPinnedRanges(nextTable)).toEqual(listPinnedRanges(table));
      for (const { start, pin } of listPinnedRanges(table)) {
        if (getActiveNodes(table).some((node) => node.name === pin))
          expect(findActiveOwner(nextTable, findShard(nextTable, start)).name).toBe(pin);
      }
    });
  });

  test("cover moves only pinned shards and shards without an active owner", async () => {
    await assertForAllScenarios(({ table, options }) => {
      for (const step of planPlacement(table, { ...options, goal: "assign" })) {
        expect(step.kind).toBe("move");
        const shard = findShard(table, step.start);
        expect(shard.pin !== undefined || findActiveOwner(table, shard) === undefined).toBe(true);
      }
    });
  });

  test("the move count does not exceed maxMoves", async () => {
    await assertForAllScenarios(({ table, options }) => {
      const assignedTable = planAndComplete(table, { goal: "assign" });
      expect(
        getMoveSteps(planPlacement(assignedTable, { ...options, maxMoves: 3 })).length,
      ).toBeLessThanOrEqual(3);
    });
  });

  test("balance is idempotent once new nodes have their share", async () => {
    await assertForAllScenarios(({ table }) => {
      const balancedTable = planAndComplete(planAndComplete(table, { goal: "balance" }), { goal: "balance" });
      expect(planPlacement(balancedTable, { goal: "balance" })).toEqual([]);
    });
  });
});

describe("in an idle cluster", () => {
  function expectFairJoin(table: ShardTable, weight = 1): ShardTable {
    const joinedTable = addNode(table, undefined, weight);
    const steps = planPlacement(joinedTable, { goal: "balance" });
    const fairShare = weight / joinedTable.nodes.reduce((sum, node) => sum + node.weight, 0);
    const { movedRingShare, after } = predictBalance(joinedTable, steps);
    expect(new Set(getMoveSteps(steps).map((step) => step.to))).toEqual(
      new Set([joinedTable.nodes.at(-1).incarnation]),
    );
    expect(Math.abs(movedRingShare / fairShare - 1)).toBeLessThanOrEqual(0.1);
    expect(after.imbalance).toBeLessThan(1.13);
    const nextTable = completeSteps(joinedTable, steps);
    expect(planPlacement(nextTable, { goal: "balance" })).toEqual([]);
    return nextTable;
  }

  test("each join moves a fair share to the new node, and up to 16 nodes need no split", () => {
    let table = createBalancedTable(1);
    while (table.nodes.length < 16) table = expectFairJoin(table);
    expect(table.shards).toHaveLength(256);
    while (table.nodes.length < 70) table = expectFairJoin(table);
  });

  test("ring shares are proportional to weights", async () => {
    const weightsArbitrary = fc.array(fc.constantFrom(0.25, 1, 1.5, 4), { minLength: 2, maxLength: 12 });
    const property = fc.property(weightsArbitrary, (weights) => {
      weights
        .slice(1)
        .reduce((table, weight) => expectFairJoin(table, weight), createWeightedTable([weights[0]]));
      expect(predictBalance(createWeightedTable(weights), []).before.imbalance).toBeLessThan(1.13);
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });

  test.each([300, 999])("%i nodes stay balanced through a join and a drain", (nodeCount) => {
    const table = expectFairJoin(createWeightedTable(Array(nodeCount).fill(1)));
    expect(table.shards.length).toBeLessThanOrEqual(MAX_SHARDS / 2);
    const balance = predictBalance(planAndComplete(markDraining(table, "n7"), { goal: "assign" }), []).before;
    expect(balance.nodes[7].shardCount).toBe(0);
    expect(balance.imbalance).toBeLessThan(1.13);
  });

  test("a draining node's shards are divided evenly, and the remainder goes to the newest node", () => {
    const table = markDraining(createBalancedTable(4), "n0");
    const { after } = predictBalance(table, planPlacement(table, { goal: "assign" }));
    expect(after.nodes.map((node) => node.shardCount)).toEqual([0, 85, 85, 86]);
  });

  test("a rolling restart moves each node's share only twice", () => {
    let table = createBalancedTable(5);
    let stepCount = 0;
    for (const { name } of table.nodes) {
      table = markDraining(table, name);
      const drainSteps = planPlacement(table, { goal: "assign" });
      table = completeSteps(table, drainSteps);
      table = addNode({ ...table, nodes: table.nodes.slice(1) }, name);
      const joinSteps = planPlacement(table, { goal: "balance" });
      table = completeSteps(table, joinSteps);
      stepCount += drainSteps.length + joinSteps.length;
    }
    expect(stepCount).toBeLessThanOrEqual(2 * 256 * 1.02);
    expect(predictBalance(table, []).before.imbalance).toBeLessThan(1.02);
  });
});

describe("operator commands", () => {
  const table = createBalancedTable(3);

  test("move pins the shard, and the pin survives a restart of the node until unpin", () => {
    const pinnedTable = completeSteps(table, planMove(table, 5, "n1"));
    expect(findShard(pinnedTable, 5)).toMatchObject({ owner: table.nodes[1].incarnation, pin: "n1" });
    expect(planMove(pinnedTable, 5, "n1")).toEqual([]);
    const afterLeave = planAndComplete(
      { ...pinnedTable, nodes: pinnedTable.nodes.toSpliced(1, 1) },
      { goal: "assign" },
    );
    const afterRejoin = planAndComplete(addNode(afterLeave, "n1"), { goal: "assign" });
    expect(findShard(afterRejoin, 5).owner).toBe(afterRejoin.nodes[2].incarnation);
    expect(findShard(completeSteps(afterRejoin, planUnpin(afterRejoin, 5)), 5).pin).toBeUndefined();
  });

  test.each([0, 77, 2 ** 24, RING_SIZE - 1])("isolate gives key hash %i its own pinned shard", (keyHash) => {
    const nextTable = completeSteps(table, planIsolation(table, keyHash, "n2"));
    expect(nextTable.shards.filter((shard) => shard.pin)).toEqual([
      { start: keyHash, owner: table.nodes[2].incarnation, pin: "n2" },
    ]);
    expect(getShardEnd(nextTable.shards, findShardIndex(nextTable.shards, keyHash))).toBe(keyHash + 1);
    expect(planIsolation(nextTable, keyHash)).toEqual([]);
    expect(() => planSplit(nextTable, keyHash)).toThrow("contains only 1 key hash");
  });

  test("split halves the shard, and marks the upper half as a manual split until unpin", () => {
    expect(planSplit(table, 5)).toMatchObject([{ kind: "split", at: 2 ** 23 }]);
    const splitTable = completeSteps(table, planSplit(table, 5));
    expect(splitTable.shards.slice(0, 2).map((shard) => shard.isManualSplit)).toEqual([undefined, true]);
    expect(completeSteps(splitTable, planUnpin(splitTable, 2 ** 23)).shards[1].isManualSplit).toBeUndefined();
  });

  test("invalid input is rejected", () => {
    expect(() => planMove(markDraining(table, "n1"), 0, "n1")).toThrow(
      'no active node "n1"; the cluster has "n0", "n2"',
    );
    expect(() => planSplit(table, RING_SIZE)).toThrow("keyHash must be an integer from 0 to 4294967295");
    const shards = Array.from({ length: MAX_SHARDS }, (_, index) => ({ start: index * 4, owner: null }));
    expect(() => planSplit({ ...table, shards }, 0)).toThrow("limit of 16384");
  });
});
