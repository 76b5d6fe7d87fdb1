/**
 * On the wire, a transaction is a command of a system entity, its partition. That entity's dedup table makes it take
 * effect once, and its node coordinates it. So routers, retries and outboxes treat it like any other command.
 */
import { hashMurmur3 } from "../placement/ring.ts";
import type { CallTarget } from "./calls.ts";
import { checkName } from "./validation.ts";

export const TRANSACTION_TYPE = "shardling.transaction";
/** It is part of the stored format: an idempotency key is found only in its own partition. */
const PARTITION_COUNT = 64;

/** `partitionKey` must be the same for every attempt: the idempotency key, or else the caller's identity. */
export function getTransactionTarget(name: string, partitionKey: string): CallTarget {
  checkName(name, "method");
  const id = `${name}/${hashMurmur3(partitionKey) % PARTITION_COUNT}`;
  return { type: TRANSACTION_TYPE, id, composite: false };
}
