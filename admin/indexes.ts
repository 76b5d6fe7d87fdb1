import { readBackfillProgress } from "../cluster/backfill-progress.ts";
import { decodeId } from "../core/ids.ts";
import type { TypeIndexes } from "../placement/index-catalog.ts";
import { type AdminContext, readCurrentTable, readLiveNodes } from "./context.ts";

/** With "waiting", the nodes differ in the type's definition. With "blocked", the backfill has failed for some entities. */
function getIndexStatus({ declaration, scanned, ready }: TypeIndexes, name: string) {
  if (Object.hasOwn(ready, name)) return "ready" as const;
  if (Object.hasOwn(scanned, name)) return "blocked" as const;
  return declaration ? ("backfilling" as const) : ("waiting" as const);
}

export async function listIndexes(context: AdminContext) {
  const [table, liveNodes] = await Promise.all([readCurrentTable(context), readLiveNodes(context)]);
  const types = Object.entries(table.indexes ?? {}).map(async ([type, entry]) => {
    const declarations = [...liveNodes.values()].map(({ indexSignatures }) => indexSignatures?.[type]);
    const names = new Set(
      [entry.declaration?.signatures, ...declarations].flatMap((signatures) => Object.keys(signatures ?? {})),
    );
    const progress =
      entry.backfillId === undefined
        ? undefined
        : await readBackfillProgress(context.store, type, entry.backfillId);
    const composite = table.types[type]!.id !== null;
    return {
      type,
      indexes: [...names].map((name) => ({ name, status: getIndexStatus(entry, name) })),
      backfill: progress
        ? {
            entityCount: progress.entityCount,
            failures: progress.failures.map(({ idText, error }) => ({
              id: decodeId({ id: idText, composite }),
              error,
            })),
          }
        : null,
    };
  });
  return { types: await Promise.all(types) };
}
