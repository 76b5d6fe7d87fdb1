import type { ServerEnvironment } from "../../server/environment.ts";
import type { StartedServer } from "../../server/options.ts";
import type { HandlerInterceptor } from "../handlers/handler-interceptor.ts";
import { HandlerTimer } from "../handlers/handler-timer.ts";
import { RateLimitedLog } from "../node/rate-limited-log.ts";
import { runNode } from "../node/run-node.ts";
import type { NodeSettings } from "../settings.ts";
import { hashProgram } from "./code-version.ts";
import { createHandlerRun, type IsolatedNode, runAsHandler, runAsNode, runTimed } from "./current-handler.ts";
import { guardEventSink } from "./guard-event-sink.ts";
import { PoisonGuard } from "./poison-guard.ts";
import { catchUncaughtHandlerErrors } from "./uncaught-errors.ts";
import type { StoreLocation } from "./watchdog-protocol.ts";
import { Watchdog } from "./watchdog.ts";

let nodeCount = 0;

function createInterceptor(node: IsolatedNode, guard: PoisonGuard): HandlerInterceptor {
  return {
    getQuarantineError: (handler) => guard.getQuarantineError(handler),
    admitHandler: (handler) => guard.admitHandler(handler),
    runHandler: (handler, code, argument) => runAsHandler(createHandlerRun(node, handler), code, argument),
    runTimed: (handler, code, argument) => runTimed(node, handler, code, argument),
    takeTimedSegments: () => node.timer.takeSegments(),
    runAsNode,
  };
}

/** Runs a node in a real process, and protects that process from the node's handlers. */
export async function runIsolatedNode(
  environment: ServerEnvironment,
  settings: NodeSettings,
  storeLocation: StoreLocation,
): Promise<StartedServer> {
  const { runtime, log } = environment;
  const { definitions, onEvent, leaseMs, blockTimeoutMs, killOnBlock } = settings;
  const taskFunctions = settings.taskDefinitions.values().map(({ run }) => run);
  const { codeVersion = hashProgram(definitions, [...settings.middleware, ...taskFunctions]) } = settings;
  const node: IsolatedNode = {
    number: ++nodeCount,
    log,
    uncaughtErrorLog: new RateLimitedLog(runtime, log),
    timer: new HandlerTimer(runtime),
  };
  await using stack = new AsyncDisposableStack();
  stack.use(catchUncaughtHandlerErrors());
  const guard = new PoisonGuard(environment, codeVersion);
  stack.defer(() => guard.close());
  const watchdog = Watchdog.addNode(node, { storeLocation, leaseMs, blockTimeoutMs, killOnBlock });
  stack.defer(() => watchdog.removeNode(node));
  await Promise.all([guard.start(), watchdog.started]);

  const interceptor = createInterceptor(node, guard);
  const server = await runNode(environment, {
    ...settings,
    codeVersion,
    interceptor,
    onEvent: onEvent && guardEventSink(onEvent, definitions, interceptor),
    membershipObserver: {
      onJoined(lease, name) {
        guard.onJoined(lease, name);
        watchdog.watchLease(node, lease, name, codeVersion);
      },
      inspectTable: (table) => guard.inspectTable(table),
    },
  });
  const resources = stack.move();
  return { ...server, stop: () => server.stop().finally(() => resources.disposeAsync()) };
}
