import { describeValue } from "../core/describe-value.ts";
import { throwInvalidInput } from "../core/errors.ts";
import { type WindowName, WINDOWS } from "../hotspots/load-report.ts";
import { readClusterSnapshot } from "./cluster-snapshot.ts";
import { type AdminContext, throwNoShardTable } from "./context.ts";
import { parsePositiveInteger } from "./parse-input.ts";

const MAX_ROWS = 1000;

/** `limit` applies to the lists of entities, keys and shards. */
export async function getHotspots(
  context: AdminContext,
  { window = "recent", limit = 10 }: { window?: WindowName; limit?: number },
) {
  if (!WINDOWS.includes(window))
    throwInvalidInput(`window must be ${WINDOWS.join(" or ")}; got ${describeValue(window)}`);
  const rowCount = parsePositiveInteger(limit, "limit", MAX_ROWS);
  const { load = throwNoShardTable(), health, desiredNodes } = await readClusterSnapshot(context, window);
  return {
    window,
    ...load,
    desiredNodes,
    entities: load.entities.slice(0, rowCount),
    keys: load.keys.slice(0, rowCount),
    shards: load.shards.slice(0, rowCount),
    findings: health.findings,
  };
}
