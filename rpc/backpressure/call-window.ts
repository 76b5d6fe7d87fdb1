/**
 * Decides when a server starts the calls of 1 client, so that the client's share of memory and bandwidth is bounded
 * in bytes. A call is held back while the client has unread replies, or while its method's window is full.
 *
 * A reply's size is unknown until it is computed, so a window counts each call in flight at the recent average size
 * of its method's arguments and replies. That admits 6 calls of 400 KB, or 16,000 calls of 128 bytes.
 *
 * Held calls wait in 1 queue per entity. So they start in order, and delay no call to another method of another entity.
 */
import { Queue } from "../../core/collections/queue.ts";
import type { Runtime, Timer } from "../../core/runtime.ts";
import { MAX_NAME_LENGTH } from "../validation.ts";

const WINDOW_BYTES = 2 * 1024 * 1024;
/** Until a method's first result. It admits 64 calls. */
const INITIAL_REPLY_BYTES = WINDOW_BYTES / 64;
/** The weight of the latest sample in a moving average. */
const SAMPLE_WEIGHT = 0.25;
const STALL_INTERVAL_MS = 100;
/** Method names are not validated yet. Those beyond this count share 1 window. */
const MAX_METHOD_COUNT = 256;

export interface WindowedCall {
  readonly type: string;
  readonly id: string;
  readonly method: string;
  readonly input: string;
}

export interface CallWindowOwner<Call, Window> {
  /** Whether the client has too many unread replies. Call `startHeldCalls` when that ends. */
  isBacklogged(): boolean;
  createMethodWindow(): Window;
  /** Starts a call that was held. The owner must call `completeCall` for it, possibly before this returns. */
  startHeldCall(call: Call, window: Window, heldMs: number): void;
}

interface EntityQueue {
  key: string;
  heldCalls: Queue<{ call: WindowedCall; window: MethodWindow; heldAt: number }>;
}

/** The calls of 1 client to 1 method. Only `CallWindow` uses its members. */
export class MethodWindow {
  /** The entities whose next held call is to this method. */
  readonly waitingEntities = new Queue<EntityQueue>();
  private inFlightCount = 0;
  private inputBytes = 0;
  private replyBytes = INITIAL_REPLY_BYTES;
  private hasReplySample = false;
  /** Calls admitted beyond the window after a stall. Each reply removes 1. */
  private extraCount = 0;
  private hasProgressed = false;

  get hasCapacity(): boolean {
    return (this.inFlightCount - this.extraCount) * (this.inputBytes + this.replyBytes) < WINDOW_BYTES;
  }

  recordStart(call: WindowedCall): void {
    this.inFlightCount++;
    this.inputBytes += SAMPLE_WEIGHT * (call.input.length - this.inputBytes);
  }

  recordCompletion(resultBytes: number | undefined): void {
    this.inFlightCount--;
    this.hasProgressed = true;
    if (this.extraCount > 0) this.extraCount = Math.max(0, Math.min(this.extraCount, this.inFlightCount) - 1);
    if (resultBytes === undefined) return;
    if (!this.hasReplySample) [this.replyBytes, this.extraCount] = [resultBytes, 0];
    this.replyBytes += SAMPLE_WEIGHT * (resultBytes - this.replyBytes);
    this.hasReplySample = true;
  }

  /**
   * A window without replies waits for a slow handler, not for bandwidth. It admits another window's worth of calls,
   * or 1 slow entity would block the others. Before the first result it more than doubles, since most results are small.
   */
  growIfStalled(): void {
    if (!this.hasProgressed) this.extraCount = (this.hasReplySample ? 1 : 2) * this.inFlightCount;
    this.hasProgressed = false;
  }
}

const getEntityKey = ({ type, id }: WindowedCall) => `${type} ${id}`;

export class CallWindow<Call extends WindowedCall, Window extends MethodWindow> {
  private readonly runtime: Runtime;
  private readonly owner: CallWindowOwner<Call, Window>;
  private readonly windowsByMethod = new Map<string, Window>();
  private readonly queuesByEntity = new Map<string, EntityQueue>();
  /** The windows that have `waitingEntities`. */
  private readonly blockedWindows = new Set<MethodWindow>();
  /** Consecutive calls tend to have the same method. */
  private lastLookup: { type: string; method: string; window: Window } | undefined;
  private stallTimer: Timer | undefined;
  /** Guards `startHeldCalls` against re-entry. */
  private isStarting = false;

  constructor(runtime: Runtime, owner: CallWindowOwner<Call, Window>) {
    this.runtime = runtime;
    this.owner = owner;
  }

  get hasHeldCalls(): boolean {
    return this.queuesByEntity.size > 0;
  }

  /** Returns the call's window if the caller may start it now. Otherwise it holds the call, and returns undefined. */
  admitOrHold(call: Call): Window | undefined {
    const window = this.getMethodWindow(call);
    const mustQueue =
      this.hasHeldCalls && (window.waitingEntities.size > 0 || this.queuesByEntity.has(getEntityKey(call)));
    if (mustQueue || !window.hasCapacity || this.owner.isBacklogged()) {
      this.holdCall(call, window);
      return undefined;
    }
    window.recordStart(call);
    return window;
  }

  /** `resultBytes` is undefined if the handler did not run, because a refusal says nothing about the size of results. */
  completeCall(window: Window, resultBytes: number | undefined): void {
    window.recordCompletion(resultBytes);
    if (window.waitingEntities.size > 0) this.startHeldCalls();
  }

  /** Starts as many as the limits allow, round-robin by method and by entity. */
  startHeldCalls(): void {
    if (this.isStarting) return;
    this.isStarting = true;
    // The iteration also visits the windows that are added meanwhile.
    for (const window of this.blockedWindows) {
      if (this.owner.isBacklogged()) break;
      if (window.hasCapacity) this.startNextCall(window);
    }
    this.isStarting = false;
    if (!this.hasHeldCalls) this.stopStallTimer();
  }

  /** Removes and returns the held calls, none of which has started. */
  takeHeldCalls(): Call[] {
    const calls: Call[] = [];
    for (const { heldCalls } of this.queuesByEntity.values())
      while (heldCalls.size > 0) calls.push(heldCalls.shift()!.call as Call);
    for (const { waitingEntities } of this.blockedWindows) while (waitingEntities.shift());
    this.queuesByEntity.clear();
    this.blockedWindows.clear();
    this.stopStallTimer();
    return calls;
  }

  private getMethodWindow({ type, method }: Call): Window {
    const { lastLookup, windowsByMethod } = this;
    if (lastLookup?.method === method && lastLookup.type === type) return lastLookup.window;
    const createWindow = () => this.owner.createMethodWindow();
    const key = `${type} ${method}`;
    const canAdd = windowsByMethod.size < MAX_METHOD_COUNT && key.length <= 2 * MAX_NAME_LENGTH + 1;
    const window =
      windowsByMethod.get(key) ?? windowsByMethod.getOrInsertComputed(canAdd ? key : "", createWindow);
    this.lastLookup = { type, method, window };
    return window;
  }

  private holdCall(call: Call, window: Window): void {
    const key = getEntityKey(call);
    const queue = this.queuesByEntity.getOrInsertComputed(key, () => ({ key, heldCalls: new Queue() }));
    queue.heldCalls.push({ call, window, heldAt: this.runtime.now() });
    if (queue.heldCalls.size === 1) this.enqueueEntity(queue);
    if (!this.stallTimer) this.scheduleStallCheck();
  }

  private enqueueEntity(queue: EntityQueue): void {
    const { window } = queue.heldCalls.peek()!;
    window.waitingEntities.push(queue);
    // Moves it to the end, so that an iteration in progress visits it again.
    this.blockedWindows.delete(window);
    this.blockedWindows.add(window);
  }

  private startNextCall(window: MethodWindow): void {
    const queue = window.waitingEntities.shift()!;
    const { call, heldAt } = queue.heldCalls.shift()!;
    this.blockedWindows.delete(window);
    if (window.waitingEntities.size > 0) this.blockedWindows.add(window);
    if (queue.heldCalls.size > 0) this.enqueueEntity(queue);
    else this.queuesByEntity.delete(queue.key);
    window.recordStart(call);
    this.owner.startHeldCall(call as Call, window as Window, this.runtime.now() - heldAt);
  }

  private scheduleStallCheck(): void {
    this.stallTimer = this.runtime.setTimeout(STALL_INTERVAL_MS, () => {
      this.scheduleStallCheck();
      if (this.owner.isBacklogged()) return;
      for (const window of this.blockedWindows) window.growIfStalled();
      this.startHeldCalls();
    });
  }

  private stopStallTimer(): void {
    this.stallTimer?.close();
    this.stallTimer = undefined;
  }
}
