/** The entity that the simulation and the chaos run call. Each reply includes the state before the call. */
import { hash } from "node:crypto";
import { defineError } from "../../entity/define-error.ts";

export interface LedgerState {
  count: number;
  /**
   * The XOR of the hashes of the appended tokens, in hexadecimal. Unlike a hash chain, it can be solved for the tokens
   * whose replies were lost. The received replies determine the order, and `count` reveals a duplicated token.
   */
  digest: string;
}

export type LedgerInput = { method: "append" | "reject"; token: string } | { method: "read" | "reset" };

export type LedgerOutput =
  | LedgerState // read, reset
  | { before: LedgerState; after: LedgerState } // append
  | { rejectedAt: LedgerState }; // reject

const InjectedFailure = defineError<{ rejectedAt: LedgerState }>("InjectedFailure");

export const createEmptyLedger = (): LedgerState => ({ count: 0, digest: "0" });

export const parseDigest = (digest: string): bigint => BigInt(`0x${digest}`);

export const hashToken = (token: string): bigint => parseDigest(hash("sha256", token));

export function appendToken({ count, digest }: LedgerState, token: string): LedgerState {
  return { count: count + 1, digest: (parseDigest(digest) ^ hashToken(token)).toString(16) };
}

function runAppend(
  { state }: { state: LedgerState },
  token: string,
): { before: LedgerState; after: LedgerState } {
  const before = { ...state };
  const after = appendToken(before, token);
  Object.assign(state, after);
  return { before, after };
}

/** For `defineEntity`. No 2 logical operations on 1 ledger may share a token. */
export const ledgerDefinition = {
  name: "ledger",
  initial: createEmptyLedger,
  commands: {
    append: runAppend,
    /** Changes the state and then throws, so the next reply reveals a missing rollback. */
    reject(ctx: { state: LedgerState }, token: string): never {
      throw new InjectedFailure({ rejectedAt: runAppend(ctx, token).before });
    },
    reset(ctx: { state: LedgerState; delete(): void }): LedgerState {
      const before = { ...ctx.state };
      ctx.delete();
      return before;
    },
  },
  queries: {
    read: (ctx: { state: Readonly<LedgerState> }): LedgerState => ({ ...ctx.state }),
  },
};

/** Returns the reply in the `cause` of a `rejected` error, if `reject` threw that error. */
export function getReplyFromRejection(cause: unknown): LedgerOutput | undefined {
  const rejectedAt = (cause as { rejectedAt?: LedgerState } | undefined)?.rejectedAt;
  return rejectedAt && { rejectedAt };
}
