import { hash } from "node:crypto";
import { readBackfillProgress } from "../../cluster/backfill-progress.ts";
import type { ShardTableCache } from "../../cluster/shard-table-cache.ts";
import { ShardlingError } from "../../core/errors.ts";
import type { Runtime } from "../../core/runtime.ts";
import { quote } from "../../core/text.ts";
import { withTimeout } from "../../core/timeout.ts";
import type { EntityDefinition } from "../../entity/definition.ts";
import type { IndexSignatures } from "../../placement/index-catalog.ts";
import type { Store } from "../../store/store.ts";

const SIGNATURE_LENGTH = 12;
/** Covers the backfill of a type that has few entities, as at a cluster's first start. */
const MAX_READY_WAIT_MS = 2000;
const RETRY_AFTER_MS = 1000;

export function computeSignatures({ indexes }: EntityDefinition): IndexSignatures {
  return Object.fromEntries(
    indexes!
      .entries()
      .map(([name, { identity }]) => [
        name,
        hash("sha256", identity, "base64url").slice(0, SIGNATURE_LENGTH),
      ]),
  );
}

/** Compares the indexes that this node's code declares with those that the shard table lists as complete. */
export class IndexStatus {
  /** By type. Undefined if no type has an index. */
  readonly signatures: Record<string, IndexSignatures> | undefined;
  private readonly runtime: Runtime;
  private readonly leaseStore: Store;
  private readonly tableCache: ShardTableCache;

  constructor(
    runtime: Runtime,
    leaseStore: Store,
    tableCache: ShardTableCache,
    definitions: readonly EntityDefinition[],
  ) {
    this.runtime = runtime;
    this.leaseStore = leaseStore;
    this.tableCache = tableCache;
    const entries = definitions
      .filter(({ indexes }) => indexes)
      .map((type) => [type.name, computeSignatures(type)]);
    this.signatures = entries.length > 0 ? Object.fromEntries(entries) : undefined;
  }

  /** This node must declare `index`. */
  hasReached({ name: type }: EntityDefinition, index: string, phase: "scanned" | "ready"): boolean {
    return this.tableCache.table?.indexes?.[type]?.[phase][index] === this.signatures![type]![index];
  }

  /** For an `index` that this node does not declare. During a rolling upgrade, another node may. */
  assertNodesAgree(type: string, index: string): void {
    const entry = this.tableCache.table?.indexes?.[type];
    if (!entry || entry.declaration) return;
    const message = `this node has no index ${quote(index)} of ${type}, and the nodes differ in the type's definition; see \`shardling indexes\``;
    throw new ShardlingError("unavailable", message, { retryAfterMs: RETRY_AFTER_MS });
  }

  /** Rejects with `unavailable` and the reason unless the index is ready within `MAX_READY_WAIT_MS`. */
  async waitUntilReady(definition: EntityDefinition, index: string): Promise<void> {
    const isReady = () => this.hasReached(definition, index, "ready");
    const { promise, resolve } = Promise.withResolvers<void>();
    const unsubscribe = this.tableCache.onChange(() => isReady() && resolve());
    if (!isReady()) await withTimeout(this.runtime, MAX_READY_WAIT_MS, promise);
    unsubscribe();
    if (isReady()) return;
    const message = `index ${index} of ${definition.name} is not ready: ${await this.describeBackfill(definition.name)}; see \`shardling indexes\``;
    throw new ShardlingError("unavailable", message, { retryAfterMs: RETRY_AFTER_MS });
  }

  private async describeBackfill(type: string): Promise<string> {
    const backfillId = this.tableCache.table?.indexes?.[type]?.backfillId;
    if (backfillId === undefined)
      return "its backfill starts once every node has the same definition of the type";
    const { entityCount, failures } = await readBackfillProgress(this.leaseStore, type, backfillId);
    return `its backfill has visited ${entityCount} entities, and is retrying ${failures.length}`;
  }
}
