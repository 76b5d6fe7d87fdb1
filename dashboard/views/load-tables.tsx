/** The tables that have load columns. */
import { formatCount, formatDuration, formatNumber, formatPercent } from "../../core/format.ts";
import type { LoadMetrics } from "../../hotspots/load-report.ts";
import type { NodeLabels } from "../../placement/drains.ts";
import type { Snapshot } from "../data/snapshot.ts";
import { formatEntityName, getFindingNumber } from "../data/subjects.ts";
import type { PanelProps } from "./panel-props.ts";
import { type Column, Table } from "./table.tsx";
import { EntityLink, FindingBadge, NodeName, WrappedText } from "./text.tsx";

interface Props<Row> {
  title: string;
  caption?: string | undefined;
  snapshot: Snapshot;
  rows: Row[] | undefined;
  /** Must equal `getFindingSubject` of a finding about the row. */
  getSubject: (row: Row) => string;
  nameColumn: Column<Row>;
  /** These precede and follow the load columns. */
  leadingColumns?: Column<Row>[];
  trailingColumns?: Column<Row>[];
}

/** Each cell has a bar, whose length is relative to the highest value in `rows`. */
function createBarColumn<Row>(title: string, rows: Row[], getValue: (row: Row) => number): Column<Row> {
  const maxValue = Math.max(1, ...rows.map(getValue));
  return {
    title,
    getSortValue: getValue,
    renderCell: (row) => (
      <span class="bar" style={{ "--share": `${(100 * getValue(row)) / maxValue}%` }}>
        {formatNumber(getValue(row))}
      </span>
    ),
  };
}

export function createCostColumn<Row extends { costMsPerSecond: number }>(rows: Row[] = []): Column<Row> {
  return {
    ...createBarColumn("Cost ms/s", rows, (row) => row.costMsPerSecond),
    tooltip: "Milliseconds of event-loop time per second. 1,000 is a whole node.",
  };
}

function createLoadColumns(rows: LoadMetrics[]): Column<LoadMetrics>[] {
  return [
    createBarColumn("Calls/s", rows, (row) => row.callsPerSecond),
    {
      title: "Wait p99",
      getSortValue: (row) => row.waitP99Ms,
      renderCell: (row) => formatDuration(row.waitP99Ms),
    },
    {
      title: "Shed/s",
      getSortValue: (row) => row.shedPerSecond,
      renderCell: (row) =>
        row.shedPerSecond > 0 ? <strong class="error">{formatNumber(row.shedPerSecond)}</strong> : "-",
    },
    {
      title: "Busy",
      getSortValue: (row) => row.busy,
      renderCell: (row) => formatPercent(row.busy),
    },
  ];
}

export function LoadTable<Row extends LoadMetrics>(props: Props<Row>) {
  const {
    title,
    snapshot,
    rows = [],
    getSubject,
    nameColumn,
    leadingColumns = [],
    trailingColumns = [],
  } = props;
  const renderNameCell = (row: Row) => (
    <>
      <FindingBadge number={getFindingNumber(snapshot.status.health.findings, getSubject(row))} />
      {nameColumn.renderCell(row)}
    </>
  );
  const columns: Column<Row>[] = [
    { ...nameColumn, renderCell: renderNameCell, class: "name" },
    ...leadingColumns,
    ...createLoadColumns(rows),
    ...trailingColumns,
  ];
  return (
    <section class="panel">
      <h2>{title}</h2>
      {props.caption && <p class="caption">{props.caption}</p>}
      <Table
        label={title}
        layout="figures"
        columns={columns}
        rows={rows}
        getRowKey={getSubject}
        emptyText="None in the last 5 seconds."
        initialSortColumn={columns.find((column) => column.getSortValue)!.title}
        keepsFocusedRow
      />
    </section>
  );
}

const createOwnerColumn = ({ colorIndexes }: Snapshot): Column<{ node: string | null }> => ({
  title: "Node",
  renderCell: ({ node }) => <NodeName colorIndexes={colorIndexes} node={node} />,
});

export function EntityTable({ snapshot, openEntityDialog }: PanelProps) {
  return (
    <LoadTable
      title="Hottest entities"
      snapshot={snapshot}
      rows={snapshot.hotspots?.entities}
      getSubject={formatEntityName}
      nameColumn={{
        title: "Entity",
        renderCell: (row) => <EntityLink entity={row} onOpen={openEntityDialog} />,
      }}
      leadingColumns={[createOwnerColumn(snapshot), createCostColumn(snapshot.hotspots?.entities)]}
    />
  );
}

export function ShardTable({ snapshot }: PanelProps) {
  return (
    <LoadTable
      title="Hottest shards"
      snapshot={snapshot}
      rows={snapshot.hotspots?.shards}
      getSubject={(row) => `shard ${row.shard}`}
      nameColumn={{ title: "Shard", renderCell: (row) => <samp>{row.shard}</samp> }}
      leadingColumns={[createOwnerColumn(snapshot), createCostColumn(snapshot.hotspots?.shards)]}
    />
  );
}

export function ServerLabels({ host, zone, shardCount }: Omit<NodeLabels, "name"> & { shardCount?: number }) {
  const labels = [
    shardCount !== undefined && formatCount(shardCount, "shard"),
    host && `host ${host}`,
    zone && `zone ${zone}`,
  ];
  const text = labels.filter(Boolean).join(", ");
  return text ? (
    <span class="caption">
      <WrappedText text={text} />
    </span>
  ) : null;
}

export function RouterTable({ snapshot }: PanelProps) {
  const renderName = ({ name }: { name: string }) => {
    const { host, zone } = snapshot.status.routers.find((router) => router.name === name) ?? {};
    return (
      <>
        <WrappedText text={name} />
        <ServerLabels host={host} zone={zone} />
      </>
    );
  };
  return (
    <LoadTable
      title="Routers"
      snapshot={snapshot}
      rows={snapshot.hotspots?.routers}
      getSubject={(row) => `router ${row.name}`}
      nameColumn={{ title: "Router", renderCell: renderName }}
    />
  );
}
