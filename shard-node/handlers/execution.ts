import { decodeValue, encodeValue } from "../../core/codec/value-codec.ts";
import { describeValue } from "../../core/describe-value.ts";
import { isShardlingError, ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { checkKnownOptions } from "../../core/validate-options.ts";
import type { Method } from "../../entity/definition.ts";
import { BACKFILL_INDEXES } from "../../rpc/system-methods.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { CollectionSession, type CollectionSource, type SessionOwner } from "../collections/session.ts";
import { addRowChanges, computeRows, type RowSource } from "../indexes/row-changes.ts";
import type { PendingWork } from "../pending-work/pending-work.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import type { HandlerCall, HandlerServices } from "./handler-call.ts";
import { FrameworkError } from "./handler-errors.ts";
import type { InterceptedHandler } from "./handler-interceptor.ts";
import { encodeFields, isLargeObject, LazyState, type StateLayout } from "./lazy-state.ts";
import { StagedEffects } from "./staged-effects.ts";
import { StateSnapshot } from "./state-snapshot.ts";

const NOT_DECODED = Symbol("not decoded");
const CLEAR_COLLECTIONS = [{ kind: "clear" }] as const;

/** Returns the option `purge`. */
function parseDeleteOptions(options: unknown): boolean {
  if (typeof options !== "object" || options === null)
    throwInvalidInput(`the options of ctx.delete must be an object; got ${describeValue(options)}`);
  checkKnownOptions(options, ["purge"], "ctx.delete option");
  const { purge = false } = options as { purge?: unknown };
  if (typeof purge !== "boolean")
    throwInvalidInput(`purge must be true or false; got ${describeValue(purge)}`);
  return purge;
}

/** A command reads the latest record, which may be uncommitted. A query reads a snapshot and can change nothing. */
export type StateSource =
  StateSnapshot | (CollectionSource & RowSource & { readonly stateLayout: StateLayout | undefined });

/**
 * The private data of one run of one handler, behind its `ctx`. The handler works on its own decoded copy of the state,
 * and only the `ChangeSet` leaves. So a throw needs no rollback, and a handler that outlives its deadline changes nothing.
 */
export class Execution implements InterceptedHandler, SessionOwner {
  readonly services: HandlerServices;
  readonly handlerCall: HandlerCall;
  readonly source: StateSource;
  /** `ctx.now`. */
  readonly wallNow: number;
  /** Undefined unless the entity's type has collections. */
  readonly collectionSession: CollectionSession | undefined;
  hasEnded = false;
  /** Middleware is running, and has not started the handler of this command. */
  isAwaitingAuthorization = false;
  private state: unknown = NOT_DECODED;
  private lazyState: LazyState | undefined;
  /** Of the final state. */
  private stateLayout: StateLayout | undefined;
  /** Set by `ctx.delete`. `state` is the encoded state at that time, if the handler had read it. */
  private deletion: { isPurge: boolean; state: string | undefined } | undefined;
  private effects: StagedEffects | undefined;
  private abortController: AbortController | undefined;

  constructor(services: HandlerServices, handlerCall: HandlerCall, source: StateSource, wallNow: number) {
    this.services = services;
    this.handlerCall = handlerCall;
    this.source = source;
    this.wallNow = wallNow;
    if (handlerCall.entity.definition.collections)
      this.collectionSession = new CollectionSession(this, source, source instanceof StateSnapshot);
  }

  get entity(): EntityIdentity {
    return this.handlerCall.entity;
  }

  get chargedEntity(): EntityIdentity | undefined {
    return this.handlerCall.chargedEntity;
  }

  get method(): Method {
    return this.handlerCall.method;
  }

  get isRedelivered(): boolean {
    return this.handlerCall.isRedelivered === true;
  }

  get dueAt(): number | undefined {
    return this.handlerCall.getDueAt?.(this.wallNow);
  }

  get exists(): boolean {
    return this.source.state !== undefined && !this.deletion;
  }

  /** For system methods. Undefined in a query. */
  get pendingWork(): PendingWork | undefined {
    return this.source instanceof StateSnapshot ? undefined : this.source.pendingWork;
  }

  get signal(): AbortSignal {
    return (this.abortController ??= new AbortController()).signal;
  }

  /** For messages, such as `deposit on account "alice"`. */
  get label(): string {
    return `${this.method.name} on ${this.entity.label}`;
  }

  readState(): unknown {
    this.assertRunning();
    if (this.state !== NOT_DECODED) return this.state;
    const { source } = this;
    const text = source.state ?? this.encodeInitialState();
    if (source instanceof StateSnapshot) this.state = source.decode(text);
    else if (source.stateLayout?.text !== text) this.state = decodeValue(text);
    else this.state = (this.lazyState = new LazyState(source.stateLayout)).value;
    if (this.deletion) this.deletion.state = this.tryEncodeState();
    return this.state;
  }

  replaceState(state: unknown): void {
    this.assertWritable("replace the state");
    this.state = state;
  }

  deleteEntity(options: unknown = {}): void {
    this.assertCommand("delete its entity");
    let isPurge: boolean;
    try {
      isPurge = parseDeleteOptions(options);
    } catch (error) {
      throw this.toFrameworkError(error);
    }
    this.deletion ??= { isPurge, state: this.state === NOT_DECODED ? undefined : this.tryEncodeState() };
    this.deletion.isPurge ||= isPurge;
  }

  /** `action` completes the message "a query cannot …". */
  stageEffect(action: string, stage: (effects: StagedEffects) => void): void {
    this.assertCommand(action);
    try {
      stage(
        (this.effects ??= new StagedEffects(
          this.services,
          this.entity,
          this.wallNow,
          this.handlerCall.traceparent,
          this.handlerCall.metadata ?? "",
        )),
      );
    } catch (error) {
      throw this.toFrameworkError(error);
    }
  }

  assertRunning(): void {
    if (this.hasEnded)
      throw new ShardlingError("cancelled", `${this.label} has ended, so its ctx is no longer valid`);
  }

  end(): void {
    this.hasEnded = true;
    this.collectionSession?.close();
  }

  /** Ends the execution and aborts `ctx.signal`, whose listeners are user code. */
  abort(reason: ShardlingError): void {
    this.end();
    const controller = (this.abortController ??= new AbortController());
    this.services.interceptor.runHandler(this, () => controller.abort(reason), undefined);
  }

  /** `label` names the value in errors. */
  encode(value: unknown, label: string): string {
    try {
      return encodeValue(value, label);
    } catch (error) {
      throw this.toFrameworkError(error);
    }
  }

  /** After the handler has returned. Throws if the state cannot be encoded. */
  createChangeSet(): ChangeSet {
    const { source } = this;
    if (source instanceof StateSnapshot) return {};
    // A backfill must not create an entity, or store the id of a purged one again.
    if (source.state === undefined && this.method.name === BACKFILL_INDEXES) return {};
    let pendingWork = this.effects?.getChanges();
    if (this.deletion && (pendingWork || source.pendingWork))
      pendingWork = [...(pendingWork ?? []), { kind: "cancel-all-timers" }];
    const state = this.encodeFinalState();
    const collections = this.deletion
      ? source.collections && CLEAR_COLLECTIONS
      : this.collectionSession?.createChanges();
    const changes: ChangeSet = {
      state: state === source.state ? undefined : (state ?? null),
      stateLayout: this.stateLayout,
      pendingWork,
      collections,
      reply: undefined,
      purgePhase: this.deletion?.isPurge ? "erasing" : undefined,
    };
    if (source.indexRows || this.entity.definition.indexes) this.updateIndexRows(source, state, changes);
    return changes;
  }

  /** The index functions are user code. They get a copy of the state, as it would be after a load. */
  private updateIndexRows(source: RowSource, state: string | undefined, changes: ChangeSet): void {
    const isBackfill = this.method.name === BACKFILL_INDEXES;
    if (changes.state === undefined && !isBackfill) return;
    if (isBackfill)
      changes.backfillVisit = { token: decodeValue(this.handlerCall.input) as string, at: this.wallNow };
    const update = () =>
      addRowChanges(
        this,
        source,
        state === undefined
          ? []
          : computeRows(this, this.stateLayout ? new LazyState(this.stateLayout).value : decodeValue(state)),
        changes,
        isBackfill,
      );
    this.services.interceptor.runHandler(this, update, undefined);
  }

  private encodeFinalState(): string | undefined {
    if (this.deletion) {
      if (this.state !== NOT_DECODED && this.tryEncodeState() !== this.deletion.state)
        throw this.createChangeAfterDeletionError("change the state");
      return undefined;
    }
    const { state: previousText } = this.source;
    if (this.state === NOT_DECODED) return previousText ?? this.encodeInitialState();
    try {
      if (previousText && isLargeObject(previousText))
        this.stateLayout = encodeFields(this.state, this.lazyState, !!this.entity.definition.indexes);
      return this.stateLayout?.text ?? encodeValue(this.state, "state");
    } catch (error) {
      throw this.toFrameworkError(error);
    }
  }

  /** A state that is being deleted need not be storable. */
  private tryEncodeState(): string | undefined {
    try {
      return encodeValue(this.state, "state");
    } catch {
      return undefined;
    }
  }

  private createChangeAfterDeletionError(action: string): FrameworkError {
    const message = `${this.label} cannot ${action} after ctx.delete()`;
    return new FrameworkError({ code: "invalid_input", message });
  }

  /** It is encoded, so that entities never share an object that `initial` returns twice. */
  private encodeInitialState(): string {
    return this.encode(this.entity.definition.initial(this.entity.id), "initial state");
  }

  assertWritable(action: string): void {
    this.assertCommand(action);
    if (this.deletion) throw this.createChangeAfterDeletionError(action);
  }

  private assertCommand(action: string): void {
    this.assertRunning();
    if (this.source instanceof StateSnapshot) throw new TypeError(`a query cannot ${action}`);
  }

  /** `operation` names what failed, if the error's message does not. */
  toFrameworkError(error: unknown, operation?: string): unknown {
    if (!isShardlingError(error)) return error;
    const { code, message, retryAfterMs } = error;
    const subject = operation ? `${this.label}: ${operation}` : this.label;
    return new FrameworkError({ code, message: `${subject}: ${message}`, retryAfterMs }, { cause: error });
  }
}
