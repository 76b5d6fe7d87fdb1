import type { EntityInput } from "../../../admin/parse-input.ts";
import { formatNumber, formatPercent } from "../../../core/format.ts";
import type { Snapshot } from "../../data/snapshot.ts";
import { formatEntityName } from "../../data/subjects.ts";
import { createCostColumn } from "../load-tables.tsx";
import { type Column, createTextColumn, Table } from "../table.tsx";

/** The parts of an entity's cost that are not its methods. */
const PART_DESCRIPTIONS: Partial<Record<string, string>> = {
  "(calls)": "(transport and dispatch)",
  "(store)": "(writes to the store)",
};

/** Follows each poll. Only the hottest entities are reported. */
export function MethodCosts({ snapshot, entity }: { snapshot: Snapshot; entity: EntityInput }) {
  const name = formatEntityName(entity);
  const metrics = snapshot.hotspots?.entities.find((row) => formatEntityName(row) === name);
  const { methods = [], costMsPerSecond = 0, callsPerSecond = 0, storedBytesPerSecond = 0 } = metrics ?? {};
  const columns: Column<(typeof methods)[number]>[] = [
    {
      ...createTextColumn<(typeof methods)[number]>(
        "Method",
        ({ method }) => PART_DESCRIPTIONS[method] ?? method,
      ),
      class: "name",
    },
    createCostColumn(methods),
    {
      title: "Share",
      class: "numeric",
      renderCell: (row) => formatPercent(row.costMsPerSecond / (costMsPerSecond || 1)),
    },
  ];
  return (
    <section>
      <h3>Cost by method</h3>
      {metrics && (
        <p class="muted">
          {formatNumber(costMsPerSecond)} ms/s for {formatNumber(callsPerSecond)} calls/s, which store{" "}
          {formatNumber(storedBytesPerSecond)} bytes/s.
        </p>
      )}
      <Table
        label="Cost by method"
        layout="figures"
        columns={columns}
        rows={methods}
        getRowKey={({ method }) => method}
        emptyText="It is not among the hottest entities of the last 5 seconds."
      />
    </section>
  );
}
