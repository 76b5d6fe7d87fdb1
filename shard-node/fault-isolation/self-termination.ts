/** `process.abort` and a fatal signal to the own process emit no "exit" event, so they are wrapped to announce themselves. */
import { syncBuiltinESMExports } from "node:module";
import { constants } from "node:os";

/** JavaScript cannot handle these. A node handles SIGTERM and SIGINT by draining, which harms no other entity. */
const FATAL_SIGNALS = new Set<unknown>(
  (["SIGKILL", "SIGABRT", "SIGSEGV"] as const).flatMap((name) => [name, constants.signals[name]]),
);

/** Until the result is disposed, calls `listener` with the name of the function that is about to end the process. */
export function watchSelfTermination(listener: (functionName: string) => void): Disposable {
  // oxlint-disable-next-line typescript/unbound-method -- neither uses `this`.
  const { abort, kill } = process;
  const handleExit = () => listener("process.exit");
  process.on("exit", handleExit);
  process.abort = () => {
    listener("process.abort");
    return abort();
  };
  process.kill = (pid, signal) => {
    if (pid === process.pid && FATAL_SIGNALS.has(signal)) listener("process.kill");
    return kill(pid, signal);
  };
  syncBuiltinESMExports();
  return {
    [Symbol.dispose]() {
      process.off("exit", handleExit);
      Object.assign(process, { abort, kill });
      syncBuiltinESMExports();
    },
  };
}
