import { systemRuntime } from "../core/runtime.ts";

/** Under npx, 1 Ctrl-C delivers 2 signals: from the terminal, and forwarded by npm. */
const DUPLICATE_SIGNAL_WINDOW_MS = 500;

/** Resolves at the first SIGTERM or SIGINT. A later signal exits the process immediately. */
export function waitForShutdownSignal(): Promise<void> {
  return new Promise((resolve) => {
    let firstSignalAt: number | undefined;
    const onSignal = () => {
      firstSignalAt ??= systemRuntime.now();
      if (systemRuntime.now() - firstSignalAt >= DUPLICATE_SIGNAL_WINDOW_MS) process.exit(1);
      resolve();
    };
    process.on("SIGTERM", onSignal).on("SIGINT", onSignal);
  });
}
