/** An operator drains nodes by name, by host or by zone. A drain also applies to nodes that join later. */
import type { ShardTable } from "./shard-table.ts";

/** For each scope, the table's list of drained values, and the property of a node that is compared with them. */
export const DRAIN_SCOPES = {
  node: { list: "drained", label: "name" },
  host: { list: "drainedHosts", label: "host" },
  zone: { list: "drainedZones", label: "zone" },
} as const;

export type DrainScope = keyof typeof DRAIN_SCOPES;
export const DRAIN_SCOPE_NAMES = Object.keys(DRAIN_SCOPES) as DrainScope[];

export type Drains = Pick<ShardTable, (typeof DRAIN_SCOPES)[DrainScope]["list"]>;

export interface NodeLabels {
  name: string;
  host?: string | null | undefined;
  zone?: string | null | undefined;
}

export interface DrainTarget {
  scope: DrainScope;
  value: string;
}

export function isInDrainTarget(node: NodeLabels, { scope, value }: DrainTarget): boolean {
  return node[DRAIN_SCOPES[scope].label] === value;
}

export function listDrains(drains: Drains): DrainTarget[] {
  return DRAIN_SCOPE_NAMES.flatMap((scope) =>
    (drains[DRAIN_SCOPES[scope].list] ?? []).map((value) => ({ scope, value })),
  );
}

/** Returns a drain that applies to `node`, or undefined if it is not drained. */
export function findDrain(drains: Drains, node: NodeLabels): DrainTarget | undefined {
  for (const scope of DRAIN_SCOPE_NAMES) {
    const { list, label } = DRAIN_SCOPES[scope];
    const value = node[label];
    if (value && drains[list]?.includes(value)) return { scope, value };
  }
  return undefined;
}

/** Returns the arguments of `shardling drain` and `undrain` that select `target`. */
export function formatDrainArguments({ scope, value }: DrainTarget): string {
  return scope === "node" ? value : `--${scope} ${value}`;
}
