/** The changes that the page offers. Each is 1 admin operation, which runs as a dry run first. */
import type { EntityInput } from "../../admin/parse-input.ts";
import type { ChangeResult } from "../../admin/shard-operations.ts";
import type { DrainTarget } from "../../placement/drains.ts";
import { callAdmin } from "./admin-client.ts";
import { formatEntityName } from "./subjects.ts";

export interface Change {
  verb: string;
  subject: string;
  description: string;
  /** Shown if the operation would change nothing. */
  noOpMessage: string;
  run(dryRun: boolean): Promise<ChangeResult>;
}

export const createRebalanceChange = (): Change => ({
  verb: "Rebalance",
  subject: "the cluster",
  description: "Balances the load now. Calls are buffered while their shard moves.",
  noOpMessage: "No move would improve the balance.",
  run: (dryRun) => callAdmin("rebalance", { dryRun }),
});

const formatDrainTarget = ({ scope, value }: DrainTarget) => (scope === "node" ? value : `${scope} ${value}`);
const describeNodes = ({ scope }: DrainTarget) =>
  scope === "node" ? "the node" : `each node of the ${scope}`;

export const createDrainChange = (target: DrainTarget): Change => ({
  verb: "Drain",
  subject: formatDrainTarget(target),
  description: `Moves every shard off ${describeNodes(target)}, and assigns it none until it is undrained.`,
  noOpMessage: `The ${target.scope} is already drained.`,
  run: (dryRun) => callAdmin("drain", { [target.scope]: target.value, dryRun }),
});

export const createUndrainChange = (target: DrainTarget): Change => ({
  verb: "Undrain",
  subject: formatDrainTarget(target),
  description: `Assigns ${describeNodes(target)} its fair share of the shards again.`,
  noOpMessage: `The ${target.scope} is not drained.`,
  run: (dryRun) => callAdmin("undrain", { [target.scope]: target.value, dryRun }),
});

export const createIsolateChange = ({ type, id }: EntityInput): Change => ({
  verb: "Isolate",
  subject: formatEntityName({ type, id }),
  description:
    "Puts the entity's shard key in its own shard, pinned to its node until `shardling unpin`. Rebalancing can then move other keys off that node.",
  noOpMessage: "The shard key already has its own pinned shard.",
  run: (dryRun) => callAdmin("isolate", { type, id, dryRun }),
});
