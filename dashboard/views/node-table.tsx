import { formatCount } from "../../core/format.ts";
import { IDLE_METRICS } from "../../hotspots/load-report.ts";
import {
  type DrainTarget,
  findDrain,
  isInDrainTarget,
  listDrains,
  type NodeLabels,
} from "../../placement/drains.ts";
import { type Change, createDrainChange, createUndrainChange } from "../data/changes.ts";
import { createCostColumn, LoadTable, ServerLabels } from "./load-tables.tsx";
import type { DialogOpeners, PanelProps } from "./panel-props.ts";
import { createTextColumn, Table } from "./table.tsx";
import { NodeName } from "./text.tsx";

function ChangeButton({
  change,
  openChangeDialog,
}: { change: Change } & Pick<DialogOpeners, "openChangeDialog">) {
  return (
    <button
      class="link"
      aria-label={`${change.verb} ${change.subject}`}
      onClick={() => openChangeDialog(change)}
    >
      {change.verb}…
    </button>
  );
}

function describeDrain({ scope }: DrainTarget, runningCount: number): string {
  if (scope === "node") return "Not running. It stays drained if it starts.";
  return `${formatCount(runningCount, "running node")}. A node that joins the ${scope} is drained too.`;
}

/** Lists the drained hosts and zones, and the drained nodes that have no row because they are not running. */
export function DrainTable({ snapshot: { status }, openChangeDialog }: PanelProps) {
  const rows = listDrains(status).flatMap((target) => {
    const runningCount = status.nodes.filter((node) => isInDrainTarget(node, target)).length;
    if (target.scope === "node" && runningCount > 0) return [];
    return { change: createUndrainChange(target), note: describeDrain(target, runningCount) };
  });
  if (rows.length === 0) return null;
  return (
    <section class="panel">
      <h2>Drained</h2>
      <Table<(typeof rows)[number]>
        label="Drained"
        layout="fields"
        rows={rows}
        getRowKey={({ change }) => change.subject}
        columns={[
          createTextColumn("Name", ({ change }) => change.subject),
          createTextColumn("Status", ({ note }) => note),
          {
            title: "Action",
            class: "actions",
            renderCell: ({ change }) => <ChangeButton change={change} openChangeDialog={openChangeDialog} />,
          },
        ]}
      />
    </section>
  );
}

function formatNodeCounts({ nodes, desiredNodes }: PanelProps["snapshot"]["status"]): string {
  const activeText = `${nodes.filter(({ state }) => state === "active").length} active.`;
  return desiredNodes === null
    ? activeText
    : `${activeText} The current load needs ${formatCount(desiredNodes, "node")}.`;
}

export function NodeTable({ snapshot, openChangeDialog }: PanelProps) {
  const { status, hotspots, colorIndexes } = snapshot;
  const metricsByName = new Map(hotspots?.nodes.map((metrics) => [metrics.name, metrics]));
  const rows = status.nodes.map((node) => ({
    ...node,
    ...(metricsByName.get(node.name) ?? IDLE_METRICS),
    state: node.outdated ? "outdated" : node.state,
  }));
  const renderDrainButton = (node: NodeLabels) => {
    const drain = findDrain(status, node);
    const change = drain
      ? createUndrainChange(drain)
      : createDrainChange({ scope: "node", value: node.name });
    return <ChangeButton change={change} openChangeDialog={openChangeDialog} />;
  };
  return (
    <LoadTable
      title="Nodes"
      caption={formatNodeCounts(status)}
      snapshot={snapshot}
      rows={rows}
      getSubject={(row) => `node ${row.name}`}
      nameColumn={{
        title: "Node",
        renderCell: ({ name, state, host, zone, shards }) => (
          <>
            <NodeName colorIndexes={colorIndexes} node={name} />
            {state !== "active" && <span class="tag">{state}</span>}
            <ServerLabels host={host} zone={zone} shardCount={shards} />
          </>
        ),
      }}
      leadingColumns={[createCostColumn(rows)]}
      trailingColumns={[{ title: "Action", class: "actions", renderCell: renderDrainButton }]}
    />
  );
}
