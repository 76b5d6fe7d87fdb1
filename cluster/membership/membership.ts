import { getErrorMessage } from "../../core/errors.ts";
import { retryWithBackoff } from "../../core/retry.ts";
import type { Log, Runtime } from "../../core/runtime.ts";
import type { Store } from "../../store/store.ts";
import { Lease, type LeaseHolder } from "./lease.ts";

const JOIN_BACKOFF = { initialDelayMs: 100, maxDelayMs: 2000 };

/** Keeps a process in the cluster: after each eviction it joins again as a new incarnation. */
export class Membership {
  private readonly runtime: Runtime;
  private readonly store: Store;
  private readonly log: Log;
  private readonly leaseMs: number;
  private readonly onJoined: (lease: Lease) => LeaseHolder;
  /** Aborted by `leave`. */
  private readonly abortController = new AbortController();
  private lease: Lease | undefined;

  constructor(
    runtime: Runtime,
    store: Store,
    log: Log,
    leaseMs: number,
    onJoined: (lease: Lease) => LeaseHolder,
  ) {
    this.runtime = runtime;
    this.store = store;
    this.log = log;
    this.leaseMs = leaseMs;
    this.onJoined = onJoined;
  }

  /** Retries until it has joined or `leave` is called. Never rejects. */
  async join(): Promise<void> {
    const { signal } = this.abortController;
    if (signal.aborted) return;
    const shouldRetry = (error: unknown) => {
      this.log.warn({ error: getErrorMessage(error) }, "could not join the cluster; retrying");
      return true;
    };
    await retryWithBackoff(this.runtime, { ...JOIN_BACKOFF, signal, shouldRetry }, async () => {
      const lease = await Lease.create(this.runtime, this.store, this.log, this.leaseMs);
      if (signal.aborted) await lease.revoke();
      else this.startIncarnation(lease);
    }).catch(() => {
      // Only `leave` ends the retries, and the error has been logged.
    });
  }

  async leave(): Promise<void> {
    this.abortController.abort();
    await this.lease?.revoke();
  }

  private startIncarnation(lease: Lease): void {
    this.lease = lease;
    const holder = this.onJoined(lease);
    lease.startRenewing({
      getMemberDetails: () => holder.getMemberDetails(),
      onRenewed: () => holder.onRenewed?.(),
      onEvicted: () => {
        this.log.warn({ incarnation: lease.incarnation }, "evicted; joining again as a new incarnation");
        holder.onEvicted();
        void this.join();
      },
    });
  }
}
