/**
 * The handlers that have taken a node down, in 1 record that every node watches.
 *
 * An entry covers 1 method of 1 entity, for 1 version of the code. Once `WIDENING_ENTITY_COUNT` entities have an entry
 * for the same method, each of them adds another for every entity of the type, which always has a cooldown.
 */
import { isDeepStrictEqual } from "node:util";
import { formatEntityLabel } from "../core/ids.ts";
import { type Runtime, systemRuntime } from "../core/runtime.ts";
import { readRecord, type ReadResult } from "../store/access/read-record.ts";
import { updateKey } from "../store/access/update-key.ts";
import type { Store } from "../store/store.ts";
import {
  type FaultCause,
  type HandlerIdentity,
  type Quarantine,
  quarantineCodec,
  type QuarantineEntry,
} from "./codecs/quarantine.ts";

export type { FaultCause, HandlerIdentity, Quarantine, QuarantineEntry };

export const QUARANTINE_KEY = "cluster/quarantine";
export const MAX_QUARANTINE_ENTRIES = 256;
/** Longer than the default call timeout, so that the call that took the node down is no longer being retried. */
export const COOLDOWN_MS = 60_000;
const MAX_COOLDOWN_MS = 3_600_000;
const WIDENING_ENTITY_COUNT = 3;
/** Older entries do not count towards `WIDENING_ENTITY_COUNT`, and do not make a repeated entry permanent. */
const WIDENING_WINDOW_MS = 24 * 3_600_000;

/** Returns the new entries. Must be idempotent. */
export type QuarantineUpdate = (entries: QuarantineEntry[]) => QuarantineEntry[];

export function readQuarantine(store: Store): Promise<ReadResult<Quarantine>> {
  return readRecord(store, "get", QUARANTINE_KEY, quarantineCodec);
}

/** A damaged record reads as empty and incomplete. */
export function getQuarantine({ value, damage }: ReadResult<Quarantine>): Quarantine {
  return damage ? { bans: [], isIncomplete: true } : (value ?? { bans: [] });
}

/** Writes only if `update` changes the quarantine. Resolves with the previous value. */
export async function updateQuarantine(
  runtime: Runtime,
  store: Store,
  update: (current: Quarantine) => Quarantine,
): Promise<Quarantine> {
  const previous = await updateKey(runtime, store, QUARANTINE_KEY, quarantineCodec, (result) => {
    const current = getQuarantine(result);
    const next = update(current);
    return isDeepStrictEqual(next, current) ? undefined : next;
  });
  return getQuarantine(previous);
}

/** For nodes. Preserves `isIncomplete`, which only an operator clears. */
export async function updateQuarantineEntries(
  store: Store,
  update: QuarantineUpdate,
  runtime: Runtime = systemRuntime,
): Promise<void> {
  await updateQuarantine(runtime, store, (current) => ({ ...current, bans: update(current.bans) }));
}

type MethodIdentity = Pick<HandlerIdentity, "type" | "method">;

export function isSameMethod(left: MethodIdentity, right: MethodIdentity): boolean {
  return left.type === right.type && left.method === right.method;
}

/** Neither a type nor a method contains a space. */
export const formatHandlerKey = (type: string, method: string, idText: string) =>
  `${type} ${method} ${idText}`;

export const getHandlerKey = ({ type, method, id }: HandlerIdentity) => formatHandlerKey(type, method, id);

/** For messages, such as `withdraw on account "alice"`. */
export function formatHandlerLabel(handler: HandlerIdentity): string {
  return `${handler.method} on ${formatEntityLabel(handler.type, handler)}`;
}

/** At `MAX_QUARANTINE_ENTRIES`, evicts the oldest entry that has a cooldown, or else the oldest entry. */
export function addEntry(entry: QuarantineEntry): QuarantineUpdate {
  return (entries) => {
    if (entries.some(({ incident }) => incident === entry.incident)) return entries;
    if (entries.length < MAX_QUARANTINE_ENTRIES) return [...entries, entry];
    const evicted = entries.find(({ until }) => until === "cooled") ?? entries[0];
    return [...entries.filter((other) => other !== evicted), entry];
  };
}

/** Adds the entry of a handler that took a node down, and widens the quarantine if that is due. It is idempotent. */
export function addCulprit(quarantine: Quarantine, culprit: QuarantineEntry): Quarantine {
  const isRelated = (other: QuarantineEntry) =>
    other.scope === "entity" && isSameMethod(other, culprit) && other.codeVersion === culprit.codeVersion;
  const isSameHandler = (other: QuarantineEntry) => isRelated(other) && other.id === culprit.id;
  const isRecent = (other: QuarantineEntry) => other.at > culprit.at - WIDENING_WINDOW_MS;
  const previous = quarantine.expired?.findLast((other) => isSameHandler(other) && isRecent(other));
  if (previous?.incident === culprit.incident || quarantine.bans.some(isSameHandler)) return quarantine;

  const { cooldownMs: _, ...entry } = culprit;
  let bans = addEntry(previous ? { ...entry, until: "released" } : culprit)(quarantine.bans);
  const entityCount = bans.filter((other) => isRelated(other) && isRecent(other)).length;
  if (entityCount >= WIDENING_ENTITY_COUNT) {
    // A method that fails on every entity costs 1 node per cooldown, so the cooldown doubles each time.
    const cooldownMs = Math.min(COOLDOWN_MS * 2 ** (entityCount - WIDENING_ENTITY_COUNT), MAX_COOLDOWN_MS);
    const incident = `${entry.incident}.method`;
    bans = addEntry({ ...entry, incident, scope: "method", until: "cooled", cooldownMs })(bans);
  }
  return { ...quarantine, bans };
}

export function endCooldown(quarantine: Quarantine, incident: string): Quarantine {
  const entry = quarantine.bans.find((other) => other.incident === incident);
  const next = { ...quarantine, bans: quarantine.bans.filter((other) => other !== entry) };
  if (entry?.scope !== "entity" || entry.cause === undefined) return next;
  return { ...next, expired: [...(quarantine.expired ?? []), entry].slice(-MAX_QUARANTINE_ENTRIES) };
}
