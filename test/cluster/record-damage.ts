/** Damages the records of a simulated cluster whose store verifies checksums. */
import { expect } from "vitest";
import type { RateLimits } from "../../cluster/rate-limits/config.ts";
import { encodeEnvelope } from "../../store/checksum.ts";
import { ChecksummedStore } from "../../store/checksummed-store.ts";
import { ABSENT } from "../../store/store.ts";
import { MemoryStore } from "../../testing/memory-store.ts";
import type { SimulatedCluster } from "../harness/simulated-cluster.ts";
import { startFixedLatencyCluster } from "../harness/simulated/start-cluster.ts";

export const DAMAGE_KINDS = ["checksum", "payload"] as const;
export type DamageKind = (typeof DAMAGE_KINDS)[number];

/** The `store` of the result is the test's own connection. */
export async function startChecksummedCluster(nodeCount: number, limits: RateLimits = {}) {
  const cluster = await startFixedLatencyCluster({
    nodeCount,
    limits,
    overrideEnvironment: ({ store, leaseStore }) => ({
      store: new ChecksummedStore(store),
      leaseStore: new ChecksummedStore(leaseStore),
    }),
  });
  await cluster.advance(1000);
  return Object.assign(cluster, {
    store: new ChecksummedStore(new MemoryStore(cluster.runtime, cluster.database)),
  });
}

/** Stores `text` without an envelope, at a new revision. */
export function writeRawRecord({ database }: SimulatedCluster, key: string, text: string): void {
  database.write(key, text, database.read(key)?.revision ?? ABSENT);
}

/** The record gets a new revision, so no process has read its previous value at that revision. */
export function damageRecord(cluster: SimulatedCluster, key: string, kind: DamageKind = "checksum"): void {
  writeRawRecord(cluster, key, kind === "checksum" ? "#200000000 {}" : encodeEnvelope(key, "[]"));
}

/** Truncates the value and keeps the revision, as a disk fault does. */
export function truncateRecord({ database }: SimulatedCluster, key: string): void {
  const stored = database.read(key)!;
  stored.value = stored.value.slice(0, -1);
}

export const createUnreadableMatcher = (key: string) => ({
  code: "unreadable",
  message: expect.stringContaining(key),
});

export const countLogLines = ({ logEntries }: SimulatedCluster, host: string, key: string) =>
  logEntries.filter((entry) => entry.host === host && entry.key === key).length;
