import type { Failure } from "../../core/errors.ts";
import type { EntityDefinition } from "../../entity/definition.ts";
import { type IndexRow, isSameRow } from "../../store/records/index-row.ts";
import type { Store } from "../../store/store.ts";
import type { HandlerResult, ReturnedResult } from "../handlers/execute-handler.ts";
import type { HandlerCall, HandlerServices } from "../handlers/handler-call.ts";
import { checkClaims } from "../indexes/claim-check.ts";
import { readClaim } from "../indexes/claims.ts";
import type { ClaimWrite } from "../persistence/change-set.ts";
import { MAX_ROUND_CLAIMS } from "./limits.ts";
import type { Draft, RecordView } from "./record-view.ts";

/** A key that the store showed as held by an entity outside the transaction. */
export interface HeldKey {
  readonly definition: EntityDefinition;
  readonly row: IndexRow;
  readonly idText: string;
}

export const hasRow = ({ indexRows }: RecordView, row: IndexRow) =>
  indexRows?.some((other) => isSameRow(other, row)) === true;

/** A write that the transaction has seen may have released such a key. Call it once those writes have committed. */
export async function areKeysStillHeld(store: Store, heldKeys: readonly HeldKey[]): Promise<boolean> {
  const claims = await Promise.all(
    heldKeys.map(({ definition, row }) => readClaim(store, definition.name, row)),
  );
  return claims.every(({ holder }, index) => holder?.idText === heldKeys[index]!.idText);
}

/**
 * The keys of unique indexes that 1 run takes. The coordinator commits their claims, since a key may pass from 1
 * participant to another. For a participant, its draft says whether it holds a key, and not its stored record.
 */
export class TransactionClaims {
  readonly writesByKey = new Map<string, ClaimWrite>();
  readonly heldKeys: HeldKey[] = [];
  private readonly services: HandlerServices;
  private readonly drafts: readonly Draft[];

  constructor(services: HandlerServices, drafts: readonly Draft[]) {
    this.services = services;
    this.drafts = drafts;
  }

  /** Never rejects. A "returned" result has no claims. */
  async check(call: HandlerCall, result: ReturnedResult): Promise<HandlerResult> {
    const { services } = this;
    const drafts = this.drafts.filter(({ locked }) => locked.entity.definition === call.entity.definition);
    const findHolder = (row: IndexRow, storedHolder: string | undefined) => {
      const holder = drafts.find(({ view }) => hasRow(view, row));
      if (holder) return holder.locked.entity.idText;
      if (storedHolder === undefined || drafts.some(({ locked }) => locked.entity.idText === storedHolder))
        return undefined;
      this.heldKeys.push({ definition: call.entity.definition, row, idText: storedHolder });
      return storedHolder;
    };
    const checked = await services.interceptor.runAsNode(() =>
      checkClaims(services, call, { unwrittenClaims: undefined }, result, findHolder),
    );
    if (checked.outcome !== "returned") return checked;
    const { claimWrites = [], ...changes } = checked.changes;
    for (const write of claimWrites) {
      const { expected } = this.writesByKey.get(write.key) ?? write;
      this.writesByKey.set(write.key, { ...write, expected });
    }
    return { ...checked, changes };
  }

  getLimitError(): Failure | undefined {
    const { size } = this.writesByKey;
    if (size <= MAX_ROUND_CLAIMS) return undefined;
    const message = `the transaction takes ${size} keys of unique indexes; the limit is ${MAX_ROUND_CLAIMS}`;
    return { code: "too_large", message };
  }
}
