import type { PendingWorkRow } from "../../hotspots/pending-work-report.ts";
import type { ShardTable } from "../../placement/shard-table.ts";
import { Backfill, type BackfillServices } from "./backfill.ts";

/** Runs the backfills that the shard table lists, while this incarnation is the table's oldest node. */
export class BackfillSupervisor {
  private readonly services: BackfillServices;
  private readonly incarnationId: string;
  private readonly backfillsByType = new Map<string, Backfill>();

  constructor(services: BackfillServices, incarnationId: string) {
    this.services = services;
    this.incarnationId = incarnationId;
  }

  applyTable({ cluster, nodes, types, indexes = {} }: ShardTable): void {
    const catalog = new Map(nodes[0]?.incarnation === this.incarnationId ? Object.entries(indexes) : []);
    for (const [type, backfill] of this.backfillsByType) {
      if (catalog.get(type)?.backfillId === backfill.backfillId) continue;
      backfill.stop();
      this.backfillsByType.delete(type);
    }
    for (const [type, entry] of catalog)
      if (entry.backfillId !== undefined && !this.backfillsByType.has(type))
        this.backfillsByType.set(type, new Backfill(this.services, cluster, type, types[type]!, entry));
  }

  listPendingWork(): PendingWorkRow[] {
    return [...this.backfillsByType.values()].flatMap((backfill) => backfill.listPendingWork());
  }

  stop(): void {
    for (const backfill of this.backfillsByType.values()) backfill.stop();
  }
}
