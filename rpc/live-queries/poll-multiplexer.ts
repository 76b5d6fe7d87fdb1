import { createError } from "../../core/errors.ts";
import type { Runtime } from "../../core/runtime.ts";
import { type MemoryBudget, MemoryQuota } from "../../transport/memory-budget.ts";
import type { CallTarget } from "../calls.ts";
import { RpcClient } from "../client/rpc-client.ts";
import { createOverloadFailure } from "../replies.ts";
import type { CallSender } from "../routing/call-sender.ts";
import { DEFAULT_TIMEOUT_MS } from "../validation.ts";
import { parseCursor, POLL_TIMEOUT_MS } from "./cursor.ts";
import { SharedPoll } from "./shared-poll.ts";

const MAX_DISTINCT_QUERIES = 100_000;
const MAX_WAITERS = 1_000_000;
/** Estimates, without the query's id and argument. */
const WAITER_BYTES = 1024;
const POLL_BYTES = 2048;
/** The fractions of a router's budget for waiters and polls, and for the latest values. */
const POLL_BUDGET_FRACTION = 1 / 4;
const VALUE_BUDGET_FRACTION = 1 / 8;

export interface LiveQuery extends CallTarget {
  method: string;
  input: string;
  /** Encoded, as in a `Call`. Subscribers share a poll only if these are equal too. */
  metadata: string;
  origin: string;
}

export const getQueryKey = (query: LiveQuery) =>
  JSON.stringify([
    query.type,
    query.id,
    query.composite,
    query.method,
    query.input,
    query.metadata,
    query.origin,
  ]);

/** Keeps 1 `SharedPoll` per distinct live query. Each router and client has one, and each node 1 per `ctx.call` depth. */
export class PollMultiplexer {
  private readonly pollsByQuery = new Map<string, SharedPoll>();
  private readonly rpcClient: RpcClient;
  /** Separate, since a client's pending poll would limit how many later calls it can send to that entity. */
  private readonly queryClient: RpcClient;
  private readonly closeController = new AbortController();
  private readonly pollQuota: MemoryQuota;
  private readonly valueQuota: MemoryQuota;
  private waiterCount = 0;

  /** `depth` is as in `RpcClientOptions`. */
  constructor(runtime: Runtime, sender: CallSender, budget?: MemoryBudget, depth = 0) {
    this.pollQuota = new MemoryQuota(budget, POLL_BUDGET_FRACTION);
    this.valueQuota = new MemoryQuota(budget, VALUE_BUDGET_FRACTION);
    // A separate client with no window: long polls would otherwise occupy the window that other calls need.
    this.rpcClient = new RpcClient(runtime, sender, POLL_TIMEOUT_MS, { depth, windowBytes: Infinity });
    this.queryClient = new RpcClient(runtime, sender, DEFAULT_TIMEOUT_MS, { depth, windowBytes: Infinity });
  }

  /** Resolves with the update that follows `cursor`, in the format of `formatUpdate`. */
  waitForUpdate(query: LiveQuery, cursor: string): Promise<string> {
    const key = getQueryKey(query);
    if (this.waiterCount >= MAX_WAITERS) return rejectOverLimit(`${MAX_WAITERS} subscribers`);
    if (this.pollsByQuery.size >= MAX_DISTINCT_QUERIES && !this.pollsByQuery.has(key))
      return rejectOverLimit(`${MAX_DISTINCT_QUERIES} distinct queries`);
    const sizeBytes = WAITER_BYTES + key.length;
    if (!this.pollQuota.hasCapacityFor(sizeBytes))
      return rejectOverLimit(`${this.pollQuota.limitBytes} bytes, which is 25% of --max-memory-mb`);
    this.pollQuota.add(sizeBytes);
    const poll = this.pollsByQuery.getOrInsertComputed(key, () => this.createPoll(key, query));
    this.waiterCount++;
    return new Promise<string>((resolve, reject) =>
      poll.addWaiter({ cursor: parseCursor(cursor), resolve, reject }),
    ).finally(() => {
      this.waiterCount--;
      this.pollQuota.add(-sizeBytes);
    });
  }

  /** Runs `query` once, and resolves with its encoded result. */
  runQuery(query: LiveQuery): Promise<string> {
    const options = {
      signal: this.closeController.signal,
      encodedMetadata: query.metadata,
      origin: query.origin,
    };
    return this.queryClient.call(query, query.method, query.input, options, String) as Promise<string>;
  }

  /** Rejects every pending `waitForUpdate` and `runQuery` with `cancelled`. */
  close(): void {
    this.closeController.abort();
    void this.rpcClient.close();
    void this.queryClient.close();
  }

  private createPoll(key: string, query: LiveQuery): SharedPoll {
    const { method, input, metadata: encodedMetadata, origin } = query;
    const { signal } = this.closeController;
    const sizeBytes = POLL_BYTES + 2 * key.length;
    this.pollQuota.add(sizeBytes);
    return new SharedPoll(
      (since) =>
        this.rpcClient.call(
          query,
          method,
          input,
          { signal, since, encodedMetadata, origin },
          String,
        ) as Promise<string>,
      () => {
        this.pollsByQuery.delete(key);
        this.pollQuota.add(-sizeBytes);
      },
      this.valueQuota,
    );
  }
}

function rejectOverLimit(limit: string): Promise<never> {
  return Promise.reject(createError(createOverloadFailure(`too many live queries: the limit is ${limit}`)));
}
