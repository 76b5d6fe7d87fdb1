import type { Runtime } from "../core/runtime.ts";
import { withTimeout } from "../core/timeout.ts";

const CONNECTION_CHECK_INTERVAL_MS = 1000;

/**
 * Runs a client's lock releases. A release usually runs while a scope exits, where an error would replace the scope's
 * own, and a lock that is not released expires. So a release never rejects, and nothing waits for it without a router.
 */
export class LockReleaser {
  private readonly runtime: Runtime;
  private readonly isConnected: () => boolean;
  private readonly pendingReleases = new Map<AbortController, Promise<unknown>>();

  constructor(runtime: Runtime, isConnected: () => boolean) {
    this.runtime = runtime;
    this.isConnected = isConnected;
  }

  get pendingCount(): number {
    return this.pendingReleases.size;
  }

  /** If this resolves for lack of a router, the call continues, in case one returns. */
  runRelease(sendRelease: (signal: AbortSignal) => Promise<unknown>): Promise<void> {
    const controller = new AbortController();
    const forgetRelease = () => this.pendingReleases.delete(controller);
    this.pendingReleases.set(controller, sendRelease(controller.signal).then(forgetRelease, forgetRelease));
    return this.waitWhileConnected(controller);
  }

  async close(): Promise<void> {
    await Promise.all(
      this.pendingReleases
        .keys()
        .map((controller) => this.waitWhileConnected(controller).then(() => controller.abort())),
    );
  }

  private async waitWhileConnected(controller: AbortController): Promise<void> {
    do {
      await withTimeout(this.runtime, CONNECTION_CHECK_INTERVAL_MS, this.pendingReleases.get(controller)!);
    } while (this.pendingReleases.has(controller) && this.isConnected());
  }
}
