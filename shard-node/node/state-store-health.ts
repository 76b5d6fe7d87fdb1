import { truncateMessage } from "../../cluster/health/call-outcomes.ts";
import { StoreProbe } from "../../cluster/health/store-probe.ts";
import { getErrorMessage } from "../../core/errors.ts";
import type { Runtime } from "../../core/runtime.ts";
import { SingleWriterKey } from "../../store/access/single-writer-key.ts";
import {
  ABSENT,
  type CommitResult,
  type GroupResult,
  type Store,
  type WriteResult,
} from "../../store/store.ts";
import { assertNotUnknown } from "../../store/write-result.ts";

/** Nodes share a fixed set of keys, so that a crashed node leaves nothing to remove. */
const PROBE_KEY_PREFIX = "state/probe/";
const PROBE_KEY_COUNT = 64;
/** How SQLite, PostgreSQL and NATS report that they have no space. */
const STORAGE_FULL_PATTERN =
  /disk is full|no space left on device|could not extend file|insufficient (storage )?resources|resource limits exceeded/i;
/** A failed write is retried within this time, so a store that stays full fails again. */
const STORAGE_FULL_TTL_MS = 2000;
const ACCEPTED_WRITE_TTL_MS = 1000;

/** Determines whether a node can write entities, from a probe and from the results of its real writes. */
export class StateStoreHealth {
  /** The node writes entities through this view of the store. */
  readonly observedStore: Store;
  private readonly runtime: Runtime;
  private readonly store: Store;
  private readonly probeKey: SingleWriterKey;
  private readonly probe: StoreProbe;
  /** A full store may still accept the probe, which overwrites a small record. */
  private storageFullError: { message: string; expiresAtMs: number } | undefined;
  private lastAcceptedAtMs = -Infinity;

  /** `onResult` is called after each probe. */
  constructor(runtime: Runtime, store: Store, onResult: () => void) {
    this.runtime = runtime;
    this.store = store;
    const keyIndex = Math.floor(runtime.random() * PROBE_KEY_COUNT);
    this.probeKey = new SingleWriterKey(store, PROBE_KEY_PREFIX + keyIndex);
    this.probe = new StoreProbe(runtime, () => this.writeProbe(), onResult);
    this.observedStore = {
      supportsLiveSnapshot: store.supportsLiveSnapshot,
      listingsMayLag: store.listingsMayLag,
      get: (key) => store.get(key),
      peek: (key) => store.peek(key),
      put: (key, value, expected) => this.observeWrite(store.put(key, value, expected)),
      putGroup: (group) => {
        const write = store.putGroup(group);
        void write.then(this.recordGroupResult);
        return write;
      },
      remove: (key, expected) => store.remove(key, expected),
      commit: (operations, options) => this.observeWrite(store.commit(operations, options)),
      readSnapshot: (prefix) => store.readSnapshot(prefix),
      checkIntegrity: () => store.checkIntegrity(),
      checkAtomicCommits: () => store.checkAtomicCommits?.(),
      list: (prefix, limit, cursor) => store.list(prefix, limit, cursor),
      watch: (key, onChange) => store.watch(key, onChange),
      close: () => store.close(),
    };
  }

  /** Why the store is considered down or full, or undefined. */
  get failure(): string | undefined {
    const { storageFullError, probe } = this;
    const nowMs = this.runtime.now();
    if (storageFullError && nowMs < storageFullError.expiresAtMs) return storageFullError.message;
    // Under load the probe can time out in the queue of a store that accepts writes.
    return nowMs - this.lastAcceptedAtMs < ACCEPTED_WRITE_TTL_MS ? undefined : probe.failure;
  }

  /** It does not wait for a probe in progress, which closing the store ends. */
  stop(): void {
    void this.probe.stop();
  }

  private async writeProbe(): Promise<void> {
    try {
      this.store.checkFreeSpace?.();
    } catch (error) {
      this.recordWriteFailure(error);
    }
    let result = await this.probeKey.write("probe");
    // A conflict means that another node uses the same key, and does not show that the store accepts writes.
    if (result.outcome === "conflict") result = await this.probeKey.write("probe");
    assertNotUnknown(result);
  }

  private observeWrite<Result extends WriteResult | CommitResult>(write: Promise<Result>): Promise<Result> {
    void write.then(this.recordWriteResult);
    return write;
  }

  private readonly recordWriteResult = (result: WriteResult | CommitResult): void => {
    if (result.outcome === "accepted") this.lastAcceptedAtMs = this.runtime.now();
    else if (result.outcome === "unknown") this.recordWriteFailure(result.cause);
  };

  private readonly recordGroupResult = ({ revisions, cause }: GroupResult): void => {
    if (revisions.some((revision) => revision > ABSENT)) this.lastAcceptedAtMs = this.runtime.now();
    if (cause !== undefined) this.recordWriteFailure(cause);
  };

  private recordWriteFailure(cause: unknown): void {
    const message = truncateMessage(getErrorMessage(cause));
    if (STORAGE_FULL_PATTERN.test(message))
      this.storageFullError = { message, expiresAtMs: this.runtime.now() + STORAGE_FULL_TTL_MS };
  }
}
