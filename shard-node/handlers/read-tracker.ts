import type { RpcCallOptions } from "../../rpc/client/rpc-client.ts";
import type { LiveQuery } from "../../rpc/live-queries/poll-multiplexer.ts";

/** Records what 1 run of a live query reads besides its entity's state, so that it runs again when that changes. */
export interface ReadTracker {
  /** Performs a `ctx.call`. Resolves with the encoded reply. */
  callQuery(query: LiveQuery, options: RpcCallOptions): Promise<string>;
  /** The run's result may be outdated from this monotonic time on. */
  expireAt(time: number): void;
}
