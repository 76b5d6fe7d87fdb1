/**
 * Decides when automatic rebalancing moves shards. It is a state machine without I/O; the coordinator gives it samples.
 *
 *   idle ──a plan has moves──▶ confirming ──the next plan has moves too──▶ rebalancing
 *     ▲                            │                                           │
 *     └────────────────────────────┴────a plan has no moves, or no traffic─────┘
 *
 * Moves are applied only in `rebalancing`, which has a lower tolerance. This hysteresis keeps noise from restarting it.
 */
import { sumBy } from "../core/collections/sum.ts";
import { LoadHistory } from "./load-history.ts";
import type { LoadProfile } from "./load-profile.ts";
import type { RingLoad } from "./load.ts";
import { planPlacement } from "./planner.ts";
import { predictBalance } from "./predict-balance.ts";
import type { ShardTable } from "./shard-table.ts";
import type { Step } from "./steps.ts";

/** A key that saturates a node displaces all of its other shards: about 100 in a cluster of 2 or 3 nodes. */
const MAX_MOVES_PER_ROUND = 64;
/** The fraction by which a node may exceed its fair share, in addition to sampling noise. */
const TOLERANCE = { idle: 0.08, rebalancing: 0.03, staleReports: 0.3 };
/**
 * A round that moves this share of the load shows that the imbalance is real. The next round then allows for only a
 * third of the sampling noise, or rebalancing would stop anywhere within the margin that it needs to start.
 */
const FOLLOW_UP = { minMovedShare: 0.05, varianceFactor: 1 / 9 };

const hasMoves = (steps: Step[]) => steps.some((step) => step.kind === "move");

export class RebalancePolicy {
  private readonly history = new LoadHistory();
  private state: "idle" | "confirming" | "rebalancing" = "idle";
  /** Of the last plan that had moves. */
  private lastMovedShare = 0;

  addSample(table: ShardTable, profile: LoadProfile, takenAt: number): void {
    this.history.addSample(table.shards, profile, takenAt);
    if (profile.callsPerSecond === 0) this.state = "idle";
  }

  getLoad(table: ShardTable): RingLoad | undefined {
    return this.history.getAverage(table.shards);
  }

  /** Call it at most once per sample. `isStale` if that sample's window includes the last change of the table. */
  planSteps(table: ShardTable, isStale: boolean): Step[] {
    const load = this.history.getAverage(table.shards);
    if (!load) return [];
    if (isStale) return this.planFromStaleSample(table, load);
    const steps = this.planRound(
      table,
      load,
      this.state === "rebalancing" ? TOLERANCE.rebalancing : TOLERANCE.idle,
    );
    if (!hasMoves(steps)) this.state = "idle";
    else this.state = this.state === "idle" ? "confirming" : "rebalancing";
    return this.state === "confirming" ? [] : steps;
  }

  /** Reports that span the last moves are inexact, but still show a large imbalance. */
  private planFromStaleSample(table: ShardTable, load: Required<RingLoad>): Step[] {
    if (this.state !== "rebalancing") return [];
    const { imbalance } = predictBalance(table, [], load).before;
    const steps =
      imbalance > 1 + TOLERANCE.staleReports ? this.planRound(table, load, TOLERANCE.staleReports) : [];
    return hasMoves(steps) ? steps : [];
  }

  private planRound(table: ShardTable, load: Required<RingLoad>, tolerance: number): Step[] {
    const isFollowUp = this.state === "rebalancing" && this.lastMovedShare >= FOLLOW_UP.minMovedShare;
    const varianceFactor = isFollowUp ? FOLLOW_UP.varianceFactor : 1;
    const steps = planPlacement(table, {
      goal: "adapt",
      load: { ...load, shardVariances: load.shardVariances.map((variance) => varianceFactor * variance) },
      tolerance,
      maxMoves: Math.max(MAX_MOVES_PER_ROUND, table.nodes.length),
    });
    if (hasMoves(steps))
      this.lastMovedShare =
        predictBalance(table, steps, load).movedLoad / sumBy(load.shardLoads, (shardLoad) => shardLoad);
    return steps;
  }
}
