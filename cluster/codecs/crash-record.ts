import * as codec from "../../core/codec/codec.ts";
import { causeCodec, type FaultCause, type HandlerIdentity } from "./quarantine.ts";

export interface Attempt extends HandlerIdentity {
  /** How many nodes in a row had died with this work in flight when the attempt started. 0 in a crash report. */
  deathCount: number;
}

/** What a node stores in case it dies. It has no effect unless the node's incarnation is evicted. */
export interface CrashRecord {
  node: string;
  codeVersion: string;
  /** Wall-clock time. */
  at: number;
  cause: FaultCause;
  /** A report has none if the culprit is a handler of another node in the same process. */
  handlers: Attempt[];
}

const attemptCodec = codec.object<Attempt>({
  type: ["type", codec.string],
  id: ["id", codec.string],
  composite: ["composite", codec.boolean],
  method: ["method", codec.string],
  deathCount: ["deaths", codec.number],
});

export const crashRecordCodec = codec.object<CrashRecord>({
  node: ["node", codec.string],
  codeVersion: ["code", codec.string],
  at: ["at", codec.number],
  cause: ["cause", causeCodec],
  handlers: ["handlers", codec.array(attemptCodec)],
});
