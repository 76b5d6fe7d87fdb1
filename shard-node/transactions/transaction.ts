import type { Failure } from "../../core/errors.ts";
import { hashFnv1a } from "../../core/fnv1a.ts";
import type { Method } from "../../entity/definition.ts";
import type { Reply } from "../../proto/frames.ts";
import { EntityIdentity } from "../activation/entity-identity.ts";
import type { RemoteInvocation } from "../activation/invocation.ts";
import type { HandlerResult } from "../handlers/execute-handler.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import type { PlanCall, TransactionPlan } from "./plan.ts";

/** A refusal must reach the caller before the caller's own deadline, or its outcome is unknown there. */
const MAX_DEADLINE_MARGIN_MS = 100;

/** The entity that has accepted a transaction, and stores its reply. */
export interface TransactionPartition {
  readonly entity: EntityIdentity;
  /** Returns the change that stores the transaction's result, if it is stored. */
  createReplyChanges(transaction: Transaction): ChangeSet;
  /** That change has been applied, and its write is in flight. */
  replyAfterCommit(transaction: Transaction): void;
  refuse(transaction: Transaction, refusal: Reply): void;
}

/**
 * One call of a transaction, at its coordinator.
 *
 *   planning ──▶ waiting ──▶ running ──▶ executed ──▶ ended
 *       └──────── its round did not commit ───┘
 */
export class Transaction {
  readonly invocation: RemoteInvocation;
  readonly partition: TransactionPartition;
  /**
   * The subject of its own code in logs and in the quarantine. The id identifies the input, so that an input that crashes a
   * node excludes no other. The key hash is the partition's, whose node runs the code.
   */
  readonly entity: EntityIdentity;
  phase: "planning" | "waiting" | "running" | "executed" | "ended" = "planning";
  readonly deadline: number;
  /** For its code. */
  runDeadline: number;
  /** Undefined once `run` has had its input, which it may have mutated. */
  plan: TransactionPlan | undefined;
  /** Set if it has been executed, or has failed before it could run. */
  result: HandlerResult | undefined;
  /** It shares no round with another transaction. */
  isIsolated = false;
  hasJoinedRound = false;
  /** The end of the wait that has been reported to the load meter. */
  waitingSince: number;
  missedLockCount = 0;
  abortCount = 0;
  /** Why it last had to wait. */
  waitReason: Failure | undefined;
  /** Stops its code, while that is running. */
  abortRun: (() => void) | undefined;
  /** For `DeadlineQueue`. */
  heapIndex = -1;

  constructor(invocation: RemoteInvocation, partition: TransactionPartition) {
    const { entity, method, input, deadline, timeoutMs } = invocation;
    const id = `${method.name}#${(hashFnv1a(input) >>> 1).toString(36)}`;
    this.invocation = invocation;
    this.partition = partition;
    this.waitingSince = invocation.startedAt;
    this.entity = new EntityIdentity(entity.definition, id, id, entity.keyHash);
    this.deadline = this.runDeadline = deadline - Math.min(MAX_DEADLINE_MARGIN_MS, timeoutMs / 10);
  }

  get label(): string {
    return `transaction ${this.invocation.method.name}`;
  }
}

/** A run of 1 piece of user code on behalf of a transaction. */
export class TransactionCall implements PlanCall {
  readonly entity: EntityIdentity;
  readonly method: Method;
  readonly input: string;
  readonly transaction: PlanCall["transaction"];
  readonly depth = 0;
  deadline: number;
  plan: TransactionPlan | undefined;
  private readonly owner: Transaction;

  constructor(
    owner: Transaction,
    entity: EntityIdentity,
    method: Method,
    input: string,
    run?: PlanCall["transaction"],
  ) {
    this.owner = owner;
    this.entity = entity;
    this.method = method;
    this.input = input;
    this.transaction = run;
    this.deadline = owner.runDeadline;
  }

  /** A participant's handler runs on the partition's node too. */
  get chargedEntity(): EntityIdentity {
    return this.owner.partition.entity;
  }

  get timeoutMs(): number {
    return this.owner.invocation.timeoutMs;
  }

  get traceparent(): string {
    return this.owner.invocation.traceparent;
  }

  get metadata(): string {
    return this.owner.invocation.metadata;
  }

  get caller(): RemoteInvocation["caller"] {
    return this.owner.invocation.caller;
  }

  /** A participant's handler is part of the transaction's own code, which has been admitted. */
  get isRedelivered(): boolean | undefined {
    return this.entity === this.owner.entity ? this.owner.invocation.isRedelivered : undefined;
  }

  getDueAt(wallNow: number): number | undefined {
    return this.owner.invocation.getDueAt(wallNow);
  }
}
