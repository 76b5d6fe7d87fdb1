import * as codec from "../../core/codec/codec.ts";
import type { RateLimits } from "../rate-limits/config.ts";
import { rateLimitsCodec } from "./rate-limits.ts";

/** Where a server runs. */
export interface FailureDomains {
  host?: string | undefined;
  zone?: string | undefined;
}

export interface NodeRecord extends FailureDomains {
  role: "node";
  name: string;
  address: string;
  weight: number;
  state: "active" | "draining";
  /** The state version of each hosted type. */
  stateVersions: Record<string, number>;
  /** The hosted types that declare `durable: false`. */
  volatileTypes: string[];
  /** By type, and then by index name: a hash of the index's definition. */
  indexSignatures?: Record<string, Record<string, string>> | undefined;
  /** Identifies the code that the node has loaded. */
  codeVersion?: string | undefined;
  /** The node has seen this table version, and deactivated every entity that the version does not let it serve. */
  ackedTableVersion: number;
}

export interface RouterRecord extends FailureDomains {
  role: "router";
  name: string;
  address: string;
  /** The limits in its start-up options. */
  limits?: RateLimits;
}

/** A "joining" member is assigned no shards: see `Lease.create`. */
export type MemberDetails = NodeRecord | RouterRecord | { role: "joining" };

export type MemberRecord = MemberDetails & { leaseMs: number };

export const memberCodec = codec.union<MemberRecord, "role">("role", "role", {
  joining: {
    leaseMs: ["leaseMs", codec.number],
  },
  router: {
    name: ["name", codec.string],
    address: ["address", codec.string],
    host: ["host", codec.optional(codec.string)],
    zone: ["zone", codec.optional(codec.string)],
    limits: ["limits", codec.optional(rateLimitsCodec)],
    leaseMs: ["leaseMs", codec.number],
  },
  node: {
    name: ["name", codec.string],
    address: ["address", codec.string],
    host: ["host", codec.optional(codec.string)],
    zone: ["zone", codec.optional(codec.string)],
    weight: ["weight", codec.number],
    state: ["state", codec.literal("active", "draining")],
    stateVersions: ["versions", codec.dictionary(codec.number)],
    volatileTypes: ["volatile", codec.array(codec.string)],
    indexSignatures: ["indexes", codec.optional(codec.dictionary(codec.dictionary(codec.string)))],
    codeVersion: ["code", codec.optional(codec.string)],
    ackedTableVersion: ["released", codec.number],
    leaseMs: ["leaseMs", codec.number],
  },
});
