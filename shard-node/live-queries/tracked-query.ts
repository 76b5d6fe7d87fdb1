import { applyJitter } from "../../core/jitter.ts";
import type { Runtime, Timer } from "../../core/runtime.ts";
import type { RpcCallOptions } from "../../rpc/client/rpc-client.ts";
import { INITIAL_CURSOR, MAX_POLL_WAIT_MS, parseUpdate } from "../../rpc/live-queries/cursor.ts";
import { getQueryKey, type LiveQuery } from "../../rpc/live-queries/poll-multiplexer.ts";
import type { PeerClient } from "../node/peer-client.ts";
import { Dependency } from "./dependency.ts";

/** A query that reads more runs again at an interval instead. */
const MAX_DEPENDENCIES = 1000;
const UNTRACKED_RERUN_INTERVAL_MS = 5000;
/** So that a cache with a tiny `ttlMs` does not load without pause. */
const MIN_EXPIRY_DELAY_MS = 100;
/** A parked poll runs the query at least once per `MAX_POLL_WAIT_MS`. */
const IDLE_TIMEOUT_MS = 2 * MAX_POLL_WAIT_MS;
/** Estimates. A dependency includes its share of the node's `PollMultiplexer`. */
const QUERY_BYTES = 512;
const DEPENDENCY_BYTES = 4096;

export interface TrackingServices {
  readonly runtime: Runtime;
  readonly peerClient: Pick<PeerClient, "getRpcClient" | "getPollMultiplexer">;
  /** Returns an id that no node ever returns again. */
  readonly createId: () => string;
}

export interface TrackingListener {
  onChange(): void;
  onResized(deltaBytes: number): void;
  /** Nobody has polled the query for `IDLE_TIMEOUT_MS`. */
  onAbandoned(): void;
}

/** Its prefix distinguishes it from the epoch of a loaded record. */
export const createEpoch = ({ createId }: TrackingServices) => `q${createId()}`;

const getDependencyBytes = (key: string) => DEPENDENCY_BYTES + 4 * key.length;

/** A live query that reads more than its entity's state. It follows what the runs with the latest cursor have read. */
export class TrackedQuery {
  readonly epoch: string;
  /** A run's cursor count is this plus the record's commit count, both taken at its start. */
  changeCount = 0;
  /** The highest cursor count of a run that has made a call. */
  latestRunCount = 0;
  private readonly services: TrackingServices;
  private readonly dependencyDepth: number;
  private readonly listener: TrackingListener;
  private readonly dependenciesByKey = new Map<string, Dependency>();
  private sizeBytes = 0;
  private expiry: { time: number; timer: Timer } | undefined;
  private idleTimer: Timer | undefined;
  private isClosed = false;

  constructor(services: TrackingServices, key: string, depth: number, listener: TrackingListener) {
    this.services = services;
    this.epoch = createEpoch(services);
    this.dependencyDepth = depth + 1;
    this.listener = listener;
    this.resize(QUERY_BYTES + 2 * key.length);
    this.recordPoll();
  }

  recordPoll(): void {
    this.idleTimer?.close();
    this.idleTimer = this.services.runtime.setTimeout(IDLE_TIMEOUT_MS, () => this.listener.onAbandoned());
  }

  /** `runCount` is the cursor count of the run that calls. */
  async callQuery(query: LiveQuery, options: RpcCallOptions, runCount: number): Promise<string> {
    this.latestRunCount = Math.max(this.latestRunCount, runCount);
    const rpcClient = this.services.peerClient.getRpcClient(this.dependencyDepth);
    const pollOptions = { ...options, since: INITIAL_CURSOR };
    try {
      const update = (await rpcClient.call(query, query.method, query.input, pollOptions, String)) as string;
      this.getDependency(query, runCount)?.recordRead(update);
      return parseUpdate(update).value!;
    } catch (error) {
      // The query may catch the error and return a value.
      if (!options.signal?.aborted) this.getDependency(query, runCount)?.recordFailure(error);
      throw error;
    }
  }

  expireAt(time: number): void {
    const { runtime } = this.services;
    if (this.isClosed || (this.expiry && this.expiry.time <= time)) return;
    this.expiry?.timer.close();
    const delayMs = Math.max(MIN_EXPIRY_DELAY_MS, Math.ceil(time - runtime.now()));
    this.expiry = { time, timer: runtime.setTimeout(delayMs, () => this.recordChange()) };
  }

  /** After a run with cursor count `runCount` has ended: drops what only earlier runs have read. */
  pruneDependencies(runCount: number): void {
    for (const [key, dependency] of this.dependenciesByKey) {
      if (dependency.lastReadCount >= runCount) continue;
      dependency.close();
      this.dependenciesByKey.delete(key);
      this.resize(-getDependencyBytes(key));
    }
  }

  close(): void {
    this.isClosed = true;
    this.idleTimer?.close();
    this.expiry?.timer.close();
    this.pruneDependencies(Infinity);
    this.resize(-this.sizeBytes);
  }

  private getDependency(query: LiveQuery, runCount: number): Dependency | undefined {
    if (this.isClosed) return undefined;
    const { runtime, peerClient } = this.services;
    const key = getQueryKey(query);
    let dependency = this.dependenciesByKey.get(key);
    if (!dependency) {
      if (this.dependenciesByKey.size >= MAX_DEPENDENCIES) {
        this.expireAt(runtime.now() + applyJitter(runtime, UNTRACKED_RERUN_INTERVAL_MS));
        return undefined;
      }
      dependency = new Dependency(
        runtime,
        (cursor) => peerClient.getPollMultiplexer(this.dependencyDepth).waitForUpdate(query, cursor),
        () => this.recordChange(),
      );
      this.dependenciesByKey.set(key, dependency);
      this.resize(getDependencyBytes(key));
    }
    dependency.lastReadCount = Math.max(dependency.lastReadCount, runCount);
    return dependency;
  }

  private recordChange(): void {
    this.changeCount++;
    this.expiry?.timer.close();
    this.expiry = undefined;
    this.listener.onChange();
  }

  private resize(deltaBytes: number): void {
    this.sizeBytes += deltaBytes;
    this.listener.onResized(deltaBytes);
  }
}
