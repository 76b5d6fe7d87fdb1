import { getErrorLogFields } from "../../core/error-stack.ts";
import { currentHandlerStorage, runAsNode } from "./current-handler.ts";

const MESSAGE_BY_ORIGIN = {
  uncaughtException: "a callback that a handler started threw an uncaught exception",
  unhandledRejection: "a handler left a rejection unhandled",
};

/**
 * Node.js calls the monitors first, and then exits unless `uncaughtException` has a listener. Adding one only for a
 * handler's error leaves every other error to Node.js, with its usual report and exit code.
 */
function handleUncaughtError(thrown: unknown, origin: NodeJS.UncaughtExceptionOrigin): void {
  const handlerRun = currentHandlerStorage.getStore();
  if (!handlerRun) return;
  process.once("uncaughtException", () => {});
  const { entity, method, node } = handlerRun;
  const { error, stack } = getErrorLogFields(thrown);
  runAsNode(() =>
    node.uncaughtErrorLog.write("error", entity, { method, error, stack }, MESSAGE_BY_ORIGIN[origin]),
  );
}

let referenceCount = 0;

/** Until the result is disposed, logs the errors that handlers leave uncaught, and keeps the process alive. */
export function catchUncaughtHandlerErrors(): Disposable {
  if (referenceCount++ === 0) process.on("uncaughtExceptionMonitor", handleUncaughtError);
  return {
    [Symbol.dispose]() {
      if (--referenceCount === 0) process.off("uncaughtExceptionMonitor", handleUncaughtError);
    },
  };
}
