import { formatEntityCallerId } from "../../core/ids.ts";
import type { Runtime } from "../../core/runtime.ts";
import { encodePendingFields } from "../../store/records/entity-record.ts";
import type { WakeupRequirement } from "../../store/records/pending-work-index.ts";
import {
  type DeadLetter,
  getWakeupRequirement,
  type InboxMessage,
  type OutboxItem,
  type PendingItem,
  type ScheduledCommand,
  type StoredPendingWork,
  type StoredTimer,
} from "../../store/records/pending-work.ts";
import { DeadlockDetector } from "../outbox/deadlock-detector.ts";
import { getItemSize, MAX_PENDING_BYTES } from "./limits.ts";
import { SerializedItemMap } from "./serialized-item-map.ts";

const MAX_ERROR_LENGTH = 500;
const MAX_ERROR_LENGTH_OVER_LIMIT = 40;

/** An item gets its sequence when its change is applied. */
type Unsequenced<Item> = Item extends unknown ? Omit<Item, "sequence"> : never;

export type NewItem = Unsequenced<OutboxItem | InboxMessage>;

export type PendingWorkChange =
  | { kind: "add"; item: NewItem }
  /** Replaces the item, and keeps its sequence. */
  | { kind: "update"; item: ScheduledCommand }
  /** Replaces the item, and keeps its position too. */
  | { kind: "replace"; item: PendingItem }
  | { kind: "remove"; item: PendingItem }
  | { kind: "record-delivery-error"; sequence: number; error: string; code: string | undefined }
  /** Replaces any timer of the same name. */
  | { kind: "schedule-timer"; timer: Unsequenced<StoredTimer> }
  | { kind: "cancel-timer"; name: string }
  | { kind: "cancel-all-timers" }
  /** `at` is the wall time. */
  | { kind: "add-dead-letter"; item: DeadLetter["item"]; error: string; at: number }
  | { kind: "replay-dead-letter"; deadLetter: DeadLetter; at: number };

/** An entity's timers, inbox, outbox and dead letters, including uncommitted changes. */
export class PendingWork {
  readonly recordEpoch: string;
  /** Timers and inbox messages. */
  readonly commands: SerializedItemMap<ScheduledCommand>;
  readonly outbox: SerializedItemMap<OutboxItem>;
  readonly deadLetters: SerializedItemMap<DeadLetter>;
  /** Undefined until an outbox is full: this entity's or a target's. */
  deadlockDetector: DeadlockDetector | undefined;
  /** The items up to this sequence were read from the store. */
  readonly loadedSequence: number;
  private lastSequence: number;
  private replyKey: string | undefined;
  private purgedSequence: number | undefined;
  /** These 2 are discarded by each change. */
  private cachedRequirement: WakeupRequirement | undefined;
  private cachedJson: string | undefined;

  constructor(recordEpoch: string, stored?: StoredPendingWork) {
    this.recordEpoch = recordEpoch;
    this.lastSequence = this.loadedSequence = stored?.lastSequence ?? 0;
    this.replyKey = stored?.replyKey;
    this.purgedSequence = stored?.purgedSequence;
    this.commands = new SerializedItemMap(stored?.timers);
    this.outbox = new SerializedItemMap(stored?.outbox);
    this.deadLetters = new SerializedItemMap(stored?.deadLetters);
  }

  get itemCount(): number {
    return this.commands.size + this.outbox.size + this.deadLetters.size;
  }

  get sizeBytes(): number {
    return this.commands.sizeBytes + this.outbox.sizeBytes + this.deadLetters.sizeBytes;
  }

  /** The `call.caller` of the entity's sends. */
  get callerId(): string {
    return formatEntityCallerId(this.recordEpoch, this.replyKey);
  }

  /** It is the same object until the next change. */
  get wakeupRequirement(): WakeupRequirement {
    const { commands, outbox, deadLetters } = this;
    return (this.cachedRequirement ??= getWakeupRequirement(
      commands.toArray(),
      outbox.size,
      deadLetters.size,
    ));
  }

  private get isOverLimit(): boolean {
    return this.sizeBytes > MAX_PENDING_BYTES;
  }

  getDeadlockDetector(): DeadlockDetector {
    return (this.deadlockDetector ??= new DeadlockDetector(this.callerId));
  }

  /** A `result` may be far larger than its `message`, so over the byte limit only 1 such result is held at a time. */
  canAcceptResult(message: OutboxItem, result: NewItem): boolean {
    if (!this.isOverLimit || getItemSize(result) <= getItemSize(message)) return true;
    const items = [...this.commands.toArray(), ...this.deadLetters.toArray().map(({ item }) => item)];
    return !items.some(({ kind }) => kind === "inbox");
  }

  /** Only `LoadedRecord` calls it. */
  applyChanges(changes: readonly PendingWorkChange[], runtime: Pick<Runtime, "createUniqueId">): void {
    if (changes.length === 0) return;
    this.cachedRequirement = this.cachedJson = undefined;
    // The key is committed before any send carries it, and changes only while no send awaits a reply.
    const canSetKey = this.replyKey === undefined && this.outbox.size === 0;
    for (const change of changes) this.applyChange(change);
    if (canSetKey && this.outbox.size > 0)
      this.setReplyKey(runtime.createUniqueId() + runtime.createUniqueId());
    this.dropPurgedReplyKey();
  }

  /** Only `LoadedRecord` calls it. The outbox is still delivered, but the results are dropped, even if the entity is created again. */
  purgeItems(): void {
    this.cachedRequirement = this.cachedJson = undefined;
    for (const command of this.commands.toArray()) this.commands.delete(command);
    for (const deadLetter of this.deadLetters.toArray()) this.deadLetters.delete(deadLetter);
    this.purgedSequence = this.lastSequence;
    this.dropPurgedReplyKey();
  }

  isPurged({ sequence }: Pick<PendingItem, "sequence">): boolean {
    return sequence <= (this.purgedSequence ?? 0);
  }

  private dropPurgedReplyKey(): void {
    if (this.purgedSequence === undefined || this.outbox.size > 0) return;
    this.purgedSequence = undefined;
    this.setReplyKey(undefined);
  }

  /** The outbox must hold no send that has been attempted. */
  private setReplyKey(replyKey: string | undefined): void {
    this.replyKey = replyKey;
    // It has a copy of `callerId`.
    this.deadlockDetector = undefined;
  }

  /** Returns its fields of the record's header. */
  toJson(): string {
    if (this.cachedJson) return this.cachedJson;
    const itemsJson = this.deadLetters.appendJson(this.outbox.appendJson(this.commands.appendJson("")));
    const { recordEpoch, lastSequence, replyKey, purgedSequence } = this;
    const json = encodePendingFields({ recordEpoch, lastSequence, replyKey, purgedSequence }, itemsJson);
    // An outbox usually changes before the next write.
    if (this.outbox.size === 0) this.cachedJson = json;
    return json;
  }

  private applyChange(change: PendingWorkChange): void {
    switch (change.kind) {
      case "add":
        return this.addItem(change.item);
      case "update":
        return this.commands.set(change.item);
      case "replace":
        return this.getMap(change.item).replace(change.item);
      case "record-delivery-error": {
        const item = this.outbox.get(change.sequence);
        return (
          item &&
          this.outbox.replace({ ...item, error: this.truncateError(change.error), errorCode: change.code })
        );
      }
      case "remove":
        return this.getMap(change.item).delete(change.item);
      case "schedule-timer":
        return this.scheduleTimer(change.timer);
      case "cancel-timer": {
        const timer = this.commands.get(change.name);
        return timer && this.commands.delete(timer);
      }
      case "cancel-all-timers":
        for (const command of this.commands.toArray())
          if (command.kind === "timer") this.commands.delete(command);
        return;
      case "add-dead-letter":
        return this.addDeadLetter(change.item, change.error, change.at);
      case "replay-dead-letter": {
        const { deadLetter, at } = change;
        const { item } = deadLetter;
        this.deadLetters.delete(deadLetter);
        // An event keeps its id and its time, so that a consumer can deduplicate it.
        if (item.kind === "event") return this.addItem(item);
        // A task keeps its id, which is its idempotency key.
        if (item.kind === "send" || item.kind === "task") return this.addItem({ ...item, at });
        const { metadata, isTimer } = item.kind === "inbox" ? item : { isTimer: true };
        return this.addItem({ kind: "inbox", method: item.method, input: item.input, at, metadata, isTimer });
      }
    }
  }

  private getMap({ kind }: Pick<PendingItem, "kind">): SerializedItemMap<PendingItem> {
    if (kind === "deadLetter") return this.deadLetters;
    return kind === "timer" || kind === "inbox" ? this.commands : this.outbox;
  }

  private addItem(item: Unsequenced<PendingItem>): void {
    this.getMap(item).set({ ...item, sequence: ++this.lastSequence });
  }

  /** A cron occurrence whose time has come may still be waiting for its offset. The same cron must not skip it. */
  private scheduleTimer(timer: Unsequenced<StoredTimer>): void {
    const replaced = this.commands.get(timer.name) as StoredTimer | undefined;
    const isSameCron =
      timer.cron !== undefined && timer.cron === replaced?.cron && timer.timeZone === replaced.timeZone;
    this.addItem(isSameCron ? { ...timer, at: Math.min(timer.at, replaced.at) } : timer);
  }

  private addDeadLetter(item: DeadLetter["item"], error: string, at: number): void {
    if (this.isPurged(item)) return;
    // A repeating timer continues after a failure, so it keeps only its latest dead letter.
    if (item.kind === "timer") {
      const previous = this.deadLetters
        .toArray()
        .find((deadLetter) => deadLetter.item.sequence === item.sequence);
      if (previous) this.deadLetters.delete(previous);
    }
    if (item.kind === "task") item = { ...item, failures: undefined, retryAt: undefined, lease: undefined };
    if (item.kind === "send" || item.kind === "event" || item.kind === "task")
      item = { ...item, error: undefined, errorCode: undefined };
    this.addItem({ kind: "deadLetter", at, error: this.truncateError(error), item });
  }

  private truncateError(error: string): string {
    return error.slice(0, this.isOverLimit ? MAX_ERROR_LENGTH_OVER_LIMIT : MAX_ERROR_LENGTH);
  }
}
