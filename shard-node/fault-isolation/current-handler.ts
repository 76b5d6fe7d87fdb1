/**
 * Tracks which handler the running code belongs to. The async context follows a handler through its awaits, timers and
 * listeners. It is set only inside `runAsHandler`, so the node's code before and after a handler has none.
 * `handlerSlot` mirrors it for the watchdog thread, and each change starts a segment of the node's `HandlerTimer`.
 */
import { AsyncLocalStorage, AsyncResource, createHook } from "node:async_hooks";
import { promiseHooks } from "node:v8";
import type { Log } from "../../core/runtime.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { InterceptedHandler } from "../handlers/handler-interceptor.ts";
import type { HandlerTimer, MethodSampler } from "../handlers/handler-timer.ts";
import type { RateLimitedLog } from "../node/rate-limited-log.ts";
import { HandlerSlot, type SlotContent } from "./handler-slot.ts";

export interface IsolatedNode {
  /** Unique in the process. */
  readonly number: number;
  readonly log: Log;
  readonly uncaughtErrorLog: RateLimitedLog;
  readonly timer: HandlerTimer;
}

/** One run of one handler. A timer or a pooled socket may retain it indefinitely, so it references no input or state. */
export interface HandlerRun extends SlotContent {
  readonly entity: EntityIdentity;
  readonly node: IsolatedNode;
  readonly sampler: MethodSampler;
  /** Undefined once the handler has ended, since a pooled socket that it opened then works for other entities. */
  chargedEntity: EntityIdentity | undefined;
}

export const currentHandlerStorage = new AsyncLocalStorage<HandlerRun | undefined>();
export const handlerSlot = new HandlerSlot();

const handlerScope = new AsyncResource("shardling.handler");
let lastRunId = 0;

export function createHandlerRun(node: IsolatedNode, handler: InterceptedHandler): HandlerRun {
  const { entity, chargedEntity = entity } = handler;
  const method = handler.method.name;
  lastRunId = (lastRunId % 0x3fff_ffff) + 1;
  return { runId: lastRunId, node, entity, method, sampler: node.timer.getSampler(method), chargedEntity };
}

const getCurrentRun = () => handlerSlot.content as HandlerRun | undefined;

function resumeTiming(handlerRun: HandlerRun | undefined): void {
  if (handlerRun?.chargedEntity)
    handlerRun.node.timer.startSegment(handlerRun.sampler, handlerRun.chargedEntity);
}

function setCurrentRun(handlerRun: HandlerRun | undefined): void {
  const previousRun = getCurrentRun();
  if (handlerRun === previousRun) return;
  previousRun?.node.timer.endSegment();
  handlerSlot.write(handlerRun);
  resumeTiming(handlerRun);
}

function stopTimingWhenSettled(handlerRun: HandlerRun, promise: Promise<unknown>): void {
  const stopTiming = () => (handlerRun.chargedEntity = undefined);
  promise.then(stopTiming, stopTiming);
}

function enterHandler(
  handlerRun: HandlerRun,
  code: (argument: unknown) => unknown,
  argument: unknown,
): unknown {
  currentHandlerStorage.enterWith(handlerRun);
  setCurrentRun(handlerRun);
  return code(argument);
}

/** `AsyncLocalStorage.run` copies the async context on entry and on exit. `runInAsyncScope` restores it without a copy. */
export function runAsHandler<Argument, Result>(
  handlerRun: HandlerRun,
  code: (argument: Argument) => Result,
  argument: Argument,
): Result {
  const outerRun = getCurrentRun();
  let result: unknown;
  try {
    return (result = handlerScope.runInAsyncScope(
      enterHandler,
      undefined,
      handlerRun,
      code,
      argument,
    )) as Result;
  } finally {
    setCurrentRun(outerRun);
    if (result instanceof Promise) stopTimingWhenSettled(handlerRun, result);
    else handlerRun.chargedEntity = undefined;
  }
}

export function runTimed<Handler extends InterceptedHandler, Argument, Result>(
  { timer }: IsolatedNode,
  handler: Handler,
  code: (handler: Handler, argument: Argument) => Result,
  argument: Argument,
): Result {
  timer.startSegment(timer.getSampler(handler.method.name), handler.chargedEntity ?? handler.entity);
  try {
    return code(handler, argument);
  } finally {
    timer.endSegment();
    resumeTiming(getCurrentRun());
  }
}

export function runAsNode<Result>(code: () => Result): Result {
  return currentHandlerStorage.exit(code);
}

/** Until the result is disposed, updates `handlerSlot` whenever a callback or a promise reaction starts. */
export function trackHandlerCallbacks(): Disposable {
  const updateSlot = () => setCurrentRun(currentHandlerStorage.getStore());
  // Callbacks nest if they use an `AsyncResource`.
  // It never shrinks: V8 frees the storage of an array that becomes empty, so each callback would allocate it again.
  const outerRuns: (HandlerRun | undefined)[] = [];
  let depth = 0;
  // An async hook for promises would cost several times as much as the promise hook.
  const callbackHook = createHook({
    trackPromises: false,
    before() {
      outerRuns[depth] = depth > 0 ? getCurrentRun() : undefined;
      depth++;
      updateSlot();
    },
    after: () => setCurrentRun(depth > 0 ? outerRuns[--depth] : undefined),
  });
  // `callbackHook` costs about 5% of a call, and is not needed until a handler's context outlives its synchronous run.
  let isCallbackHookEnabled = false;
  const enableCallbackHookIfInHandler = () => {
    if (isCallbackHookEnabled || !handlerSlot.content) return;
    isCallbackHookEnabled = true;
    initHook.disable();
    callbackHook.enable();
  };
  const initHook = createHook({ trackPromises: false, init: enableCallbackHookIfInHandler }).enable();
  const stopPromiseHook = promiseHooks.onBefore(() => {
    updateSlot();
    enableCallbackHookIfInHandler();
  }) as () => void;
  return {
    [Symbol.dispose]() {
      initHook.disable();
      callbackHook.disable();
      stopPromiseHook();
    },
  };
}
