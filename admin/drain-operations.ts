/** Drains and undrains a node, or every node of a host or zone, in 1 update of the shard table. */
import { updateNodeEligibility } from "../cluster/coordinator/node-eligibility.ts";
import type { LiveNodes } from "../cluster/membership/member-records.ts";
import { throwInvalidInput } from "../core/errors.ts";
import { quote } from "../core/text.ts";
import {
  DRAIN_SCOPES,
  type DrainScope,
  type DrainTarget,
  findDrain,
  formatDrainArguments,
  isInDrainTarget,
  type NodeLabels,
} from "../placement/drains.ts";
import { planPlacement } from "../placement/planner.ts";
import type { ShardTable } from "../placement/shard-table.ts";
import { type AdminContext, readLiveNodes } from "./context.ts";
import { parseDrainTarget } from "./parse-input.ts";
import { applyTableUpdate, type ChangeOptions } from "./shard-operations.ts";

const MAX_DRAINS_PER_SCOPE = 1024;

type DrainInput = ChangeOptions & Partial<Record<DrainScope, string | undefined>>;

const getDrainedValues = (table: ShardTable, scope: DrainScope) => table[DRAIN_SCOPES[scope].list] ?? [];

/** The table has each node's name. Its host and zone are in its member record. */
const listNodeLabels = (table: ShardTable, liveNodes: LiveNodes): NodeLabels[] =>
  table.nodes.map((node) => liveNodes.get(node.incarnation) ?? node);

const hasNodeIn = (nodes: NodeLabels[], target: DrainTarget) =>
  nodes.some((node) => isInDrainTarget(node, target));

function assertKnownTarget(nodes: NodeLabels[], target: DrainTarget): void {
  if (hasNodeIn(nodes, target)) return;
  const { scope, value } = target;
  const knownValues = new Set(nodes.flatMap((node) => node[DRAIN_SCOPES[scope].label] ?? []));
  const knownText = [...knownValues].map((knownValue) => quote(knownValue)).join(", ") || "none";
  throwInvalidInput(`there is no ${scope} ${quote(value)}; the cluster has ${knownText}`);
}

function setDrainedValues(baseTable: ShardTable, scope: DrainScope, values: string[], liveNodes: LiveNodes) {
  const table = { ...baseTable, [DRAIN_SCOPES[scope].list]: values };
  return { ...table, nodes: updateNodeEligibility(table.nodes, table, liveNodes) };
}

export function drainNodes(context: AdminContext, input: DrainInput) {
  const target = parseDrainTarget(input);
  const { scope, value } = target;
  return applyTableUpdate(
    context,
    `drain ${formatDrainArguments(target)}`,
    input,
    async (baseTable, load) => {
      const liveNodes = await readLiveNodes(context);
      const nodes = listNodeLabels(baseTable, liveNodes);
      const previousValues = getDrainedValues(baseTable, scope);
      const wasDrained = previousValues.includes(value);
      if (!wasDrained) assertKnownTarget(nodes, target);
      // A full list drops the values that match no node in the table.
      const retainedValues =
        previousValues.length < MAX_DRAINS_PER_SCOPE
          ? previousValues
          : previousValues.filter((previousValue) => hasNodeIn(nodes, { scope, value: previousValue }));
      const table = setDrainedValues(baseTable, scope, [...retainedValues, value], liveNodes);
      const hasActiveNode = table.nodes.some(({ state, incarnation }) => {
        const node = liveNodes.get(incarnation);
        return state === "active" && node && !findDrain(table, node);
      });
      if (!hasActiveNode)
        throwInvalidInput(
          `cannot drain ${scope} ${quote(value)}: it ${scope === "node" ? "is" : "has"} the last active node; ` +
            "start or undrain another first",
        );
      return wasDrained ? { steps: [] } : { table, steps: planPlacement(table, { goal: "assign", load }) };
    },
  );
}

/** An undrain that returns no node to service must not be reported as a success. */
function assertUndrainHasEffect(table: ShardTable, nodes: NodeLabels[], target: DrainTarget): void {
  const remainingDrains = nodes
    .filter((node) => isInDrainTarget(node, target))
    .map((node) => findDrain(table, node));
  const [drain] = remainingDrains;
  if (drain && !remainingDrains.includes(undefined))
    throwInvalidInput(
      `${target.scope} ${quote(target.value)} is drained through ${drain.scope} ${quote(drain.value)}; undrain that instead`,
    );
}

export function undrainNodes(context: AdminContext, input: DrainInput) {
  const target = parseDrainTarget(input);
  const { scope, value } = target;
  let wasDrained = false;
  return applyTableUpdate(
    context,
    `undrain ${formatDrainArguments(target)}`,
    input,
    async (baseTable, load) => {
      const liveNodes = await readLiveNodes(context);
      const nodes = listNodeLabels(baseTable, liveNodes);
      const previousValues = getDrainedValues(baseTable, scope);
      if (!previousValues.includes(value)) {
        // If the previous attempt committed, the table no longer has the name of a stopped node.
        if (!wasDrained) {
          assertKnownTarget(nodes, target);
          assertUndrainHasEffect(baseTable, nodes, target);
        }
        return { steps: [] };
      }
      wasDrained = true;
      const values = previousValues.filter((previousValue) => previousValue !== value);
      const table = setDrainedValues(baseTable, scope, values, liveNodes);
      return {
        table,
        steps: hasNodeIn(nodes, target) ? planPlacement(table, { goal: "balance", load }) : [],
      };
    },
  );
}
