import * as codec from "../../core/codec/codec.ts";
import type { EncodedId } from "../../core/ids.ts";

/** 1 method of 1 entity. */
export interface HandlerIdentity extends EncodedId {
  type: string;
  method: string;
}

/**
 * How a handler took a node down:
 *
 *   blocked   it did not yield within `blockTimeoutMs`
 *   exit      it called `process.exit`, `process.abort` or `process.kill`
 *   heap      it was allocating a large part of the free memory
 *   crash     the cause is unknown, and the handler was running apart from other suspects
 */
export type FaultCause = "blocked" | "exit" | "heap" | "crash";

/** Admin operations return it as JSON, so its property names are public. */
export interface QuarantineEntry extends HandlerIdentity {
  /** The name of the node that died. */
  node: string;
  /** Unique to each entry. It starts with the incarnation that died. */
  incident: string;
  /** Wall-clock time. Safety does not depend on it. */
  at: number;
  /** "method" applies to every entity of the type. */
  scope: "method" | "entity";
  /** The entry lasts until an operator or new code releases it, or at most for `cooldownMs`. */
  until: "released" | "cooled";
  /** Absent in the entries of release 0.1, as are `cause` and `codeVersion`. */
  cooldownMs?: number | undefined;
  cause?: FaultCause | undefined;
  /** Only nodes that run this code enforce the entry. */
  codeVersion?: string | undefined;
}

/** Admin operations return it as JSON, so its property names are public. */
export interface Quarantine {
  bans: QuarantineEntry[];
  /** Entries of single entities whose cooldown has ended. The same handler gets no second cooldown. */
  expired?: QuarantineEntry[] | undefined;
  /** A node overwrote a damaged record to add an entry. Nodes also enforce the entries that they read before the damage. */
  isIncomplete?: true | undefined;
}

export const causeCodec = codec.literal("blocked", "exit", "heap", "crash");

const entryCodec = codec.object<QuarantineEntry>({
  type: ["type", codec.string],
  id: ["id", codec.string],
  composite: ["composite", codec.boolean],
  method: ["method", codec.string],
  node: ["node", codec.string],
  incident: ["incident", codec.string],
  at: ["at", codec.number],
  scope: ["scope", codec.literal("method", "entity")],
  until: ["until", codec.literal("released", "cooled")],
  cooldownMs: ["cooldownMs", codec.optional(codec.number)],
  cause: ["cause", codec.optional(causeCodec)],
  codeVersion: ["code", codec.optional(codec.string)],
});

export const quarantineCodec = codec.object<Quarantine>({
  bans: ["bans", codec.array(entryCodec)],
  expired: ["expired", codec.optional(codec.array(entryCodec))],
  isIncomplete: ["incomplete", codec.optional(codec.literal(true))],
});
