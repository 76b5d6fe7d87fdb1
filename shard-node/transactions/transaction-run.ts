/**
 * One run of a transaction's `run` function, on drafts of its locked entities. It changes nothing else. Its calls run 1 at
 * a time and in order. It ends only after every call has, awaited or not, and fails if any call failed.
 */
import { sumBy } from "../../core/collections/sum.ts";
import { decodeValue, encodeValue } from "../../core/codec/value-codec.ts";
import { createError, type Failure, ShardlingError, toShardlingError } from "../../core/errors.ts";
import { yieldToEventLoop } from "../../core/runtime.ts";
import type { Method } from "../../entity/definition.ts";
import { createMethodProxy } from "../../rpc/client/entity-proxy.ts";
import { HandlerContext } from "../handlers/context.ts";
import { executeHandler, type HandlerResult, type PendingHandler } from "../handlers/execute-handler.ts";
import type { HandlerServices, TransactionScope } from "../handlers/handler-call.ts";
import { FrameworkError } from "../handlers/handler-errors.ts";
import { EMPTY_SNAPSHOT, StateSnapshot } from "../handlers/state-snapshot.ts";
import { getTransactionQuotaError, measureGrowth } from "../pending-work/quota.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import { TransactionClaims } from "./claims.ts";
import { MAX_TRANSACTION_BYTES } from "./limits.ts";
import type { TransactionPlan } from "./plan.ts";
import {
  appendChanges,
  applyChangesToView,
  type Draft,
  getViewBytes,
  type LockedEntity,
} from "./record-view.ts";
import { type Transaction, TransactionCall } from "./transaction.ts";

type FailedResult = Exclude<HandlerResult, { outcome: "returned" }>;

/** So that a loop of calls reaches its deadline, instead of blocking the event loop. */
const CALLS_PER_YIELD = 1024;

const bodyMethods = new WeakMap<Method, Method>();

/** `method` includes the middleware. The input has already been validated. */
function createBodyMethod(method: Method): Method {
  const run = (ctx: HandlerContext) =>
    (HandlerContext.getExecution(ctx).handlerCall.transaction as TransactionRun).runBody(method, ctx);
  return { name: method.name, kind: "command", schema: undefined, run };
}

const ignoreResult = () => {};

export class TransactionRun implements TransactionScope {
  /** Of the entities that it has called. */
  readonly drafts: Draft[] = [];
  claims: TransactionClaims | undefined;
  private readonly services: HandlerServices;
  private readonly transaction: Transaction;
  private readonly plan: TransactionPlan;
  /** In the order of `plan.entities`. */
  private readonly entities: readonly LockedEntity[];
  private readonly wallNow: number;
  /** The first failure of a call. Unless it `isFatal`, `run` may throw another error in its place. */
  private failure: { result: FailedResult; error: ShardlingError; isFatal: boolean } | undefined;
  /** Resolves when the latest call has ended. Undefined if none is in progress. */
  private lastCall: Promise<void> | undefined;
  private callCount = 0;
  private body: PendingHandler | undefined;
  private handler: PendingHandler | undefined;
  private hasEnded = false;

  constructor(services: HandlerServices, transaction: Transaction, entities: readonly LockedEntity[]) {
    this.services = services;
    this.transaction = transaction;
    this.plan = transaction.plan!;
    this.entities = entities;
    this.wallNow = services.runtime.wallNow();
  }

  get name(): string {
    return this.transaction.invocation.method.name;
  }

  /** Calls `onResult` once, unless `abort` is called first. */
  start(onResult: (result: HandlerResult) => void): void {
    const { transaction } = this;
    const method = bodyMethods.getOrInsertComputed(transaction.invocation.method, createBodyMethod);
    const call = new TransactionCall(transaction, transaction.entity, method, "", this);
    const end = (result: HandlerResult) => {
      this.body = undefined;
      this.abort();
      if (result.outcome === "returned") this.checkSize();
      const { failure } = this;
      onResult(failure?.isFatal && result.outcome !== "timed-out" ? failure.result : result);
    };
    const body = executeHandler(this.services, call, EMPTY_SNAPSHOT, this.wallNow);
    if (body.outcome === "pending") (this.body = body).onResult = end;
    else end(body);
  }

  abort(): void {
    this.hasEnded = true;
    if (!this.body && !this.handler) return;
    const reason = new ShardlingError("cancelled", `this run of ${this.transaction.label} will not commit`);
    this.handler?.abort(reason);
    this.body?.abort(reason);
  }

  async runBody(method: Method, ctx: HandlerContext): Promise<unknown> {
    try {
      const reply: unknown = await method.run(ctx, this.plan.input);
      // A continuation that `run` did not await may still start a call.
      for (let endedCount = -1; endedCount !== this.callCount && !this.hasEnded;) {
        endedCount = this.callCount;
        if (this.lastCall) await this.lastCall;
        await new Promise<void>((resolve) => this.services.runtime.nextTick(resolve));
      }
      this.hasEnded = true;
      if (this.failure) throw this.failure.error;
      return reply;
    } catch (error) {
      throw this.failure && error === this.failure.error
        ? new FrameworkError(this.failure.result.error)
        : error;
    }
  }

  createParticipants(): object {
    const createReference = (index: number) =>
      createMethodProxy((method, input, options) =>
        this.callParticipant(this.entities[index]!, method, input, options),
      );
    const participants: Record<string, unknown> = {};
    for (const [name, indexes] of this.plan.indexesByName)
      participants[name] =
        typeof indexes === "number" ? createReference(indexes) : indexes.map(createReference);
    return participants;
  }

  refuseCall(label: string): Error {
    const message = `${label} cannot use ctx.call inside ${this.transaction.label}; declare that entity in entities, and call it in run`;
    return new FrameworkError(this.recordFatalFailure({ code: "invalid_input", message }).result.error);
  }

  private callParticipant(
    locked: LockedEntity,
    name: string,
    input: unknown,
    options: unknown,
  ): Promise<unknown> {
    const { entity } = locked;
    // It throws instead of rejecting, so that a call after the end is logged as an uncaught error.
    if (this.hasEnded)
      throw new ShardlingError(
        "cancelled",
        `${this.transaction.label} has ended, so it cannot call ${entity.label}`,
      );
    let call: TransactionCall;
    try {
      if (options !== undefined)
        throw new ShardlingError("invalid_input", "it takes 1 argument and no options");
      const method = this.services.entityRegistry.getMethods(entity.definition).getUserMethod(name);
      call = new TransactionCall(this.transaction, entity, method, encodeValue(input, "argument"), this);
    } catch (error) {
      const { code, message } = toShardlingError(error);
      this.recordFatalFailure({
        code,
        message: `${this.transaction.label}: ${name} on ${entity.label}: ${message}`,
      });
      return this.settleCall(undefined);
    }
    let previous = this.lastCall;
    if (++this.callCount % CALLS_PER_YIELD === 0)
      previous = Promise.resolve(previous).then(() => yieldToEventLoop(this.services.runtime));
    const reply = previous
      ? previous.then(() => this.executeCall(locked, call))
      : this.executeCall(locked, call);
    if (!(reply instanceof Promise)) return this.settleCall(reply);
    const settled = reply.then((text) => this.settleCall(text));
    const onEnded = () => {
      if (this.lastCall === lastCall) this.lastCall = undefined;
    };
    const lastCall: Promise<void> = (this.lastCall = settled.then(onEnded, onEnded));
    return settled;
  }

  /** `reply` is undefined if the call has failed. */
  private settleCall(reply: string | undefined): Promise<unknown> {
    if (reply !== undefined) return Promise.resolve(decodeValue(reply));
    const rejection = Promise.reject(
      this.failure?.error ?? new ShardlingError("cancelled", "the transaction has ended"),
    );
    // The transaction's result reports it.
    rejection.catch(ignoreResult);
    return rejection;
  }

  private executeCall(
    locked: LockedEntity,
    call: TransactionCall,
  ): string | undefined | Promise<string | undefined> {
    if (this.failure || this.hasEnded) return undefined;
    const draft = this.getDraft(locked);
    const { view } = draft;
    if (view.isPurging) {
      const message = `${this.transaction.label} cannot call ${call.entity.label} after purging it`;
      return void this.recordFatalFailure({ code: "invalid_input", message });
    }
    const source =
      call.method.kind === "query"
        ? new StateSnapshot(view.state, 0, 0, view.collections, view.pageSet)
        : view;
    const handler = executeHandler(this.services, call, source, this.wallNow);
    if (handler.outcome !== "pending") return this.applyResult(draft, call, handler);
    this.handler = handler;
    return new Promise((resolve) => {
      handler.onResult = (result) => {
        this.handler = undefined;
        resolve(this.applyResult(draft, call, result));
      };
    });
  }

  private getDraft(locked: LockedEntity): Draft {
    let draft = this.drafts.find((other) => other.locked === locked);
    if (!draft) this.drafts.push((draft = { locked, view: locked.view!, changes: [] }));
    return draft;
  }

  private applyResult(
    draft: Draft,
    call: TransactionCall,
    result: HandlerResult,
  ): string | undefined | Promise<string | undefined> {
    if (result.outcome !== "returned") return void this.recordFailure(result, result.outcome !== "threw");
    if (result.changes.claimRequests) {
      const claims = (this.claims ??= new TransactionClaims(this.services, this.drafts));
      return claims.check(call, result).then((checked) => this.applyResult(draft, call, checked));
    }
    if (call.method.kind === "command") this.applyChanges(draft, call, result.changes);
    return this.failure ? undefined : result.reply;
  }

  private applyChanges(draft: Draft, call: TransactionCall, changes: ChangeSet): void {
    const growth = changes.pendingWork && measureGrowth(undefined, changes.pendingWork);
    const isSend = this.transaction.invocation.kind === "send";
    const quotaError = growth && getTransactionQuotaError(draft.view.pendingUsage, growth, isSend, call);
    if (quotaError) return void this.recordFatalFailure(quotaError);
    draft.view = applyChangesToView(draft.view, changes, growth, this.services.runtime);
    appendChanges(draft.changes, changes);
    if (draft.view.headerBytes > MAX_TRANSACTION_BYTES) this.checkSize();
  }

  private checkSize(): void {
    const sizeBytes = sumBy(this.drafts, ({ view }) => getViewBytes(view));
    const failure =
      sizeBytes > MAX_TRANSACTION_BYTES
        ? createSizeFailure(this.transaction, `${sizeBytes}`)
        : this.claims?.getLimitError();
    if (failure) this.recordFatalFailure(failure);
  }

  private recordFatalFailure(error: Failure) {
    return this.recordFailure({ outcome: "threw", error }, true);
  }

  private recordFailure(result: FailedResult, isFatal: boolean) {
    return (this.failure ??= { result, error: createError(result.error), isFatal });
  }
}

export const createSizeFailure = ({ label }: Transaction, size: string): Failure => ({
  code: "too_large",
  message: `the records of ${label} have ${size} bytes; the limit is ${MAX_TRANSACTION_BYTES}`,
});
