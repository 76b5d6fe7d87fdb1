import { throwInvalidInput } from "../../core/errors.ts";
import { defineEntity } from "../../entity/define-entity.ts";
import type { EntityDefinition, Method, TransactionDefinition } from "../../entity/definition.ts";
import { TRANSACTION_TYPE } from "../../rpc/transaction-target.ts";
import { HandlerContext } from "../handlers/context.ts";

function createMethod(transaction: TransactionDefinition): Method {
  const { name, schema, entities, run } = transaction;
  return {
    name,
    kind: "command",
    schema,
    transaction,
    run: (ctx: HandlerContext, input) =>
      run(HandlerContext.getExecution(ctx).handlerCall.transaction!.createParticipants(), input, ctx),
    source: String(entities) + String(run),
  };
}

/** Returns the type of the partitions (rpc/transaction-target.ts). It has 1 command for each of `transactions`. */
export function defineTransactionEntity(transactions: readonly TransactionDefinition[]): EntityDefinition {
  const methods = new Map<string, Method>();
  for (const transaction of transactions)
    if (methods.getOrInsert(transaction.name, createMethod(transaction)).transaction !== transaction)
      throwInvalidInput(`two different transactions are named ${transaction.name}`);
  return { ...defineEntity({ name: TRANSACTION_TYPE, initial: () => ({}) }), methods };
}
