import * as codec from "../../core/codec/codec.ts";

export interface PairingRecord {
  clusterStoreId: string;
  /** Null until a state store has been claimed. */
  stateStoreId: string | null;
}

export const pairingCodec = codec.object<PairingRecord>({
  clusterStoreId: ["cluster", codec.string],
  stateStoreId: ["state", codec.nullable(codec.string)],
});
