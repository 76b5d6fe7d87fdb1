/**
 * Injects faults in rounds. Each round is a random permutation of all kinds, so every kind occurs before any repeats.
 * The seed fixes the order and duration of the faults. Process timing is not deterministic, so a run cannot be replayed.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { getErrorMessage } from "../../core/errors.ts";
import { systemRuntime } from "../../core/runtime.ts";
import { withTimeout } from "../../core/timeout.ts";
import { OccurrenceCounts } from "../support/occurrence-counts.ts";
import { SeededRandom } from "../support/seeded-random.ts";
import { retryUntilSuccess } from "../support/wait-until.ts";
import { type Fault, type FaultTarget, WHOLE_CLUSTER } from "./faults.ts";

const MAX_CONCURRENT_FAULTS = 2;
const MAX_GAP_MS = 4000;
const TARGET_TIMEOUT_MS = 20_000;
const FAULT_TIMEOUT_MS = 90_000;
/** An eviction within this time after the end of a fault is attributed to the fault. */
const EVICTION_WINDOW_MS = 5000;

export class FaultScheduler {
  /** By fault kind. */
  readonly completedCounts = new OccurrenceCounts();
  private readonly random: SeededRandom;
  private readonly writeLog: (line: string) => void;
  private readonly scheduledKinds = new Set<string>();
  private readonly failures: string[] = [];
  private readonly activeFaults = new Set<Promise<void>>();
  /** By target name: when its latest fault ended, or Infinity while the fault is active. */
  private readonly faultEndTimesMs = new Map<string, number>();

  constructor(random: SeededRandom, writeLog: (line: string) => void) {
    this.random = random;
    this.writeLog = writeLog;
  }

  listViolations(): string[] {
    const skippedKinds = [...this.scheduledKinds.difference(this.completedCounts)];
    return [...this.failures, ...skippedKinds.map((kind) => `"${kind}" was scheduled but never completed`)];
  }

  hadRecentFault(targetName: string): boolean {
    const windowStartMs = performance.now() - EVICTION_WINDOW_MS;
    return [targetName, WHOLE_CLUSTER.name].some(
      (name) => (this.faultEndTimesMs.get(name) ?? -Infinity) > windowStartMs,
    );
  }

  /** Resolves when `finalFault` and all others have ended. Stops scheduling after the first fault that fails. */
  async runFaults(faults: Fault[], finalFault: Fault, durationMs: number): Promise<void> {
    const endMs = performance.now() + durationMs;
    // A short run has shorter gaps, to cover more kinds.
    const maxGapMs = Math.min(MAX_GAP_MS, (2 * durationMs) / faults.length);
    // `finalFault` always runs at the end, so the first round omits it.
    let remainingFaults = [...faults];
    while (performance.now() < endMs && this.failures.length === 0) {
      if (remainingFaults.length === 0) remainingFaults = [...faults, finalFault];
      await sleep(this.random.nextUniform(0, maxGapMs));
      await this.scheduleFault(
        remainingFaults.splice(this.random.nextInteger(remainingFaults.length), 1)[0]!,
      );
    }
    if (this.failures.length === 0) await this.scheduleFault(finalFault);
    await Promise.all(this.activeFaults);
  }

  private async scheduleFault(fault: Fault): Promise<void> {
    while (this.activeFaults.size >= (fault.isExclusive ? 1 : MAX_CONCURRENT_FAULTS))
      await Promise.race(this.activeFaults);
    this.scheduledKinds.add(fault.kind);
    // Concurrent faults that shared one generator would draw from it in a nondeterministic order.
    const random = new SeededRandom(this.random.nextInteger(2 ** 32));
    const completion = this.injectFault(fault, random).then(() => void this.activeFaults.delete(completion));
    this.activeFaults.add(completion);
    if (fault.isExclusive) await completion;
  }

  private async injectFault(fault: Fault, random: SeededRandom): Promise<void> {
    const target = await this.acquireTarget(fault, random.random());
    if (!target) return;
    const description = `${fault.kind}: ${target.name}`;
    this.writeLog(description);
    try {
      await withTimeout(systemRuntime, FAULT_TIMEOUT_MS, fault.inject(target, random), () => {
        throw new Error(`timed out after ${FAULT_TIMEOUT_MS} ms`);
      });
      this.completedCounts.increment(fault.kind);
    } catch (error) {
      this.failures.push(`${description}: ${getErrorMessage(error)}`);
    }
    this.faultEndTimesMs.set(target.name, performance.now());
    this.writeLog(`end of ${description}`);
  }

  /** Waits for a target that has no active fault. `fraction`, in [0, 1), selects one if there are several. */
  private acquireTarget(fault: Fault, fraction: number): Promise<FaultTarget | void> {
    const tryAcquire = async () => {
      const targets = await fault.listTargets();
      const availableTargets = targets.filter(({ name }) => this.faultEndTimesMs.get(name) !== Infinity);
      const target = availableTargets[Math.floor(fraction * availableTargets.length)];
      if (!target) throw new Error(`none of ${targets.length} targets is available`);
      this.faultEndTimesMs.set(target.name, Infinity);
      return target;
    };
    return retryUntilSuccess(tryAcquire, TARGET_TIMEOUT_MS).catch((error: unknown) =>
      this.writeLog(`skipped ${fault.kind} after ${TARGET_TIMEOUT_MS} ms: ${getErrorMessage(error)}`),
    );
  }
}
