import { formatDuration, formatId, formatNumber, formatPercent, formatRatio } from "../core/format.ts";
import { escapeUnprintable } from "../core/text.ts";
import type { EntityRow } from "../hotspots/cluster-load.ts";
import { formatWholePercent } from "../hotspots/format.ts";
import type { LoadMetrics } from "../hotspots/load-report.ts";
import type { OperationResult } from "./admin-client.ts";
import { createBarRenderer } from "./bar-chart.ts";
import { formatTable } from "./table.ts";

const MAX_NAME_LENGTH = 36;
/** The width of an entity's other columns on a narrow terminal. */
const METRICS_WIDTH = 65;
/** A narrower terminal omits the bars and the WAIT P50 and STORE columns. */
const MIN_WIDE_TERMINAL_WIDTH = 139;
const MAX_LISTED_METHODS = 4;

type Hotspots = OperationResult<"hotspots">;

/** Output to a file or pipe is not wrapped. */
const getTerminalWidth = () => process.stdout.columns || 10_000;

function truncateMiddle(text: string): string {
  const characters = Array.from(escapeUnprintable(text));
  const halfLength = Math.max(8, Math.min(MAX_NAME_LENGTH, getTerminalWidth() - METRICS_WIDTH) >> 1);
  if (characters.length <= 2 * halfLength) return text;
  return `${characters.slice(0, halfLength).join("")}…${characters.slice(1 - halfLength).join("")}`;
}

function formatMetricsTable<Row extends LoadMetrics & { costMsPerSecond?: number }>(
  header: string[],
  rows: Row[],
  getNameCells: (row: Row) => string[],
): string {
  if (rows.length === 0) return "";
  const renderBar = createBarRenderer(rows, (row) => row.costMsPerSecond ?? row.callsPerSecond);
  const allColumns: [title: string, formatCell: (row: Row) => string, isOptional?: true][] = [
    ["CALLS/S", (row) => formatNumber(row.callsPerSecond)],
    ["COST MS/S", (row) => (row.costMsPerSecond === undefined ? "-" : formatNumber(row.costMsPerSecond))],
    ["SHED/S", (row) => (row.shedPerSecond > 0 ? formatNumber(row.shedPerSecond) : "-")],
    ["WAIT P50", (row) => formatDuration(row.waitP50Ms), true],
    ["WAIT P99", (row) => formatDuration(row.waitP99Ms)],
    ["BUSY", (row) => formatPercent(row.busy)],
    ["STORE", (row) => formatDuration(row.storeWaitMs), true],
    ["MAILBOX", (row) => formatNumber(row.mailbox)],
    ["", renderBar, true],
  ];
  const visibleColumns = allColumns.filter(
    ([, , isOptional]) => !isOptional || getTerminalWidth() >= MIN_WIDE_TERMINAL_WIDTH,
  );
  return formatTable(
    [...header, ...visibleColumns.map(([title]) => title)],
    rows.map((row) => [...getNameCells(row), ...visibleColumns.map(([, formatCell]) => formatCell(row))]),
  );
}

const formatEntityName = ({ type, id }: EntityRow) => truncateMiddle(`${type} ${formatId(id)}`);

function formatMethodTable(entities: EntityRow[]): string {
  const rows = entities
    .filter((entity) => entity.costMsPerSecond > 0)
    .map((entity) => {
      const name = formatEntityName(entity);
      const parts = entity.methods
        .slice(0, MAX_LISTED_METHODS)
        .map(
          ({ method, costMsPerSecond }) =>
            `${method} ${formatWholePercent(costMsPerSecond / entity.costMsPerSecond)}`,
        );
      return [name, parts.join(", ")];
    });
  return rows.length === 0 ? "" : formatTable(["ENTITY", "COST BY METHOD"], rows);
}

/** Wraps at spaces to the terminal's width. */
function wrapAndIndent(text: string): string {
  const width = getTerminalWidth() - 3;
  const lines = escapeUnprintable(text).match(
    new RegExp(`\\S.{0,${Math.max(20, width) - 1}}(?= |$)|\\S+`, "gu"),
  );
  return (lines ?? []).map((line) => `  ${line}`).join("\n");
}

export function formatFinding({ kind, cause, remedy }: Hotspots["findings"][number]): string {
  return `${kind}\n${wrapAndIndent(`${cause}.`)}\n${wrapAndIndent(remedy)}`;
}

/** `detailedEntities` get a row in the table of costs by method. */
export function formatHotspots(hotspots: Hotspots, detailedEntities = hotspots.entities): string[] {
  const { seconds, callsPerSecond, imbalance, findings, entities, shards, nodes, routers } = hotspots;
  const summary =
    callsPerSecond > 0
      ? `${formatNumber(callsPerSecond)} calls per second over the last ${formatNumber(seconds)} s; the busiest node has ${formatRatio(imbalance)} its share of the cost.`
      : `No call has finished in the last ${hotspots.window === "minute" ? "minute" : "few seconds"}.`;
  return [
    findings.length > 0 ? summary : `${summary}\nNo findings.`,
    ...findings.map(formatFinding),
    formatMetricsTable(["NODE"], nodes, (node) => [node.name]),
    formatMetricsTable(["ROUTER"], routers, (router) => [router.name]),
    formatMetricsTable(["ENTITY", "NODE"], entities, (entity) => [
      formatEntityName(entity),
      entity.node ?? "-",
    ]),
    formatMethodTable(detailedEntities),
    formatMetricsTable(["SHARD", "NODE"], shards, ({ shard, node }) => [shard, node ?? "-"]),
  ];
}
