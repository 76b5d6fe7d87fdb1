/** Compare-and-set, for the rows and for the journal alike. */
import { ABSENT, CONFLICT, type Revision } from "../store.ts";
import { CHECK, REMOVE, type WriteBatch } from "./write-batch.ts";

/** Valid while the write lock is held. */
export interface WriteTarget {
  getRevision(key: string): Revision;
  /** `value` is undefined for a removal. Returns the key's revision afterwards. */
  write(key: string, value: string | undefined): Revision;
  /** As `write`, of the envelope of `payload`. */
  writePayload(key: string, payload: string): Revision;
}

/** Applies the operations from `start` to `end` or none of them, and stores their results in `revisions`. */
export function applyCommit(
  target: WriteTarget,
  { keys, actions, expected, needsEnvelopes }: WriteBatch,
  start: number,
  end: number,
  revisions: number[],
): void {
  for (let index = start; index < end; index++)
    if (target.getRevision(keys[index]!) !== expected[index])
      return void revisions.fill(CONFLICT, start, end);
  for (let index = start; index < end; index++) {
    const key = keys[index]!;
    const action = actions[index]!;
    if (action === CHECK || (action === REMOVE && expected[index] === ABSENT))
      revisions[index] = expected[index]!;
    else if (action === REMOVE) revisions[index] = target.write(key, undefined);
    else revisions[index] = needsEnvelopes ? target.writePayload(key, action) : target.write(key, action);
  }
}
