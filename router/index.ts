import { startWithSystemEnvironment } from "../server/environment.ts";
import type { RunningServer } from "../server/options.ts";
import { type RouterOptions, runRouter } from "./router.ts";

export type { RunningServer, RouterOptions };
export type { RateLimits } from "../cluster/rate-limits/config.ts";

/**
 * Starts a router in this process, and resolves when it is listening and has joined the cluster. The default `listen`
 * address is 127.0.0.1:7400. Stop it with `stop()` or `await using`.
 */
export function startRouter(options: RouterOptions = {}): Promise<RunningServer> {
  return startWithSystemEnvironment(options, (environment) => runRouter(environment, options));
}
