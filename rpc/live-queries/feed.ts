import { encodeValue } from "../../core/codec/value-codec.ts";
import { encodeMetadata } from "../call-metadata.ts";
import { createCallTarget } from "../client/entity-proxy.ts";
import type { LiveQuery } from "./poll-multiplexer.ts";

/** What a subscription addresses. It is not validated yet. */
export interface FeedRequest {
  type: string;
  id: unknown;
  metadata: unknown;
  /** See rpc/call-origin.ts. */
  origin?: string;
}

export interface FeedItem {
  /** Encoded. */
  value: string;
  /** For an entry of a list. */
  position?: { index: number; cursor: string };
}

/** With "refused", the consumer has not taken every item. "unchanged" does not show that the node accepts long polls. */
export type UpdateOutcome = "advanced" | "unchanged" | "refused";

/** The progress of 1 subscription. It holds no large value, so a subscriber that waits uses little memory. */
export interface Feed {
  fetchUpdate(): Promise<string>;
  /** `update` is the result of the last fetch. It advances only past the items for which `tryWrite` returns true. */
  applyUpdate(update: string, tryWrite: (item: FeedItem) => boolean): UpdateOutcome;
}

export function createLiveQuery(
  { type, id, metadata, origin = "" }: FeedRequest,
  method: string,
  input: unknown,
): LiveQuery {
  return {
    ...createCallTarget(type, id),
    method,
    input: encodeValue(input, "argument"),
    metadata: encodeMetadata(metadata),
    origin,
  };
}
