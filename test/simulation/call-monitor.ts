import { type ErrorCode, ShardlingError } from "../../core/errors.ts";
import type { CallOptions } from "../../entity/reference.ts";
import type { SimulatedClient } from "../harness/simulated-cluster.ts";
import type { Simulator } from "../harness/simulated/simulator.ts";

const LONG_TIMEOUT_MS = 30_000;
/**
 * While the store stalls, an entity may complete only a few calls per second. With more pending calls than this, it may
 * correctly shed even a call with the long timeout.
 */
const SHEDDING_THRESHOLD = 64;

/** Whether a command took effect, as reported to its caller. */
export type AppliedStatus = "yes" | "no" | "unknown";

/** Makes the calls of the workloads, and checks each one's deadline and error code. */
export class CallMonitor {
  /** Includes calls that are scheduled but not yet sent. */
  pendingCallCount = 0;
  /** While false, the only permitted error is one that a handler threw. */
  allowsFailures = false;
  shortTimeoutProbability = 0;
  abortProbability = 0;
  private readonly simulator: Simulator;

  constructor(simulator: Simulator) {
    this.simulator = simulator;
  }

  async sendCall<Reply>(
    { process }: SimulatedClient,
    description: string,
    send: (options: CallOptions) => Promise<Reply>,
  ): Promise<Reply> {
    const { simulator, allowsFailures } = this;
    const { random } = simulator;
    const { runtime, host } = process;
    const hasShortTimeout = allowsFailures && random.nextBoolean(this.shortTimeoutProbability);
    const timeoutMs = hasShortTimeout ? Math.ceil(random.nextLogUniform(2, 2000)) : LONG_TIMEOUT_MS;
    const controller =
      allowsFailures && random.nextBoolean(this.abortProbability) ? new AbortController() : undefined;
    if (controller) runtime.setTimeout(random.nextLogUniform(1, 1000), () => controller.abort());

    const startedAt = runtime.now();
    const pausedMsAtStart = process.totalPausedMs;
    const checkDeadline = () => {
      const runningMs = runtime.now() - startedAt - (process.totalPausedMs - pausedMsAtStart);
      // Delays are rounded up to whole milliseconds, so a timer can fire up to 1 ms late.
      if (runningMs > timeoutMs + 1.01)
        simulator.reportViolation(`${description} is pending after its timeout of ${timeoutMs} ms`);
    };
    const deadlineTimer = runtime.setTimeout(timeoutMs + 2, checkDeadline);
    simulator.trace?.(`${host} calls ${description}`);
    this.pendingCallCount++;
    try {
      const reply = await send({ timeoutMs, signal: controller?.signal });
      simulator.incrementCounter("calls/ok");
      simulator.trace?.(
        `${host} receives the reply to ${description}: ${JSON.stringify(reply)?.slice(0, 200)}`,
      );
      return reply;
    } catch (error) {
      if (!(error instanceof ShardlingError)) throw error;
      simulator.incrementCounter(`calls/${error.code}, applied ${error.applied}`);
      simulator.trace?.(`${host} fails ${description}, applied ${error.applied}: ${error.message}`);
      // No simulated fault justifies failing early. The margins allow for clock drift and for refusing a buffered call.
      const isNearDeadline = runtime.now() - startedAt > 0.9 * timeoutMs - 200;
      const isPermittedByCode: Partial<Record<ErrorCode, boolean | undefined>> = {
        rejected: true,
        cancelled: controller?.signal.aborted,
        overloaded: hasShortTimeout || (allowsFailures && this.pendingCallCount > SHEDDING_THRESHOLD),
        timeout: allowsFailures && isNearDeadline,
        unavailable: error.errorId !== undefined || (allowsFailures && isNearDeadline),
        // invariants.ts checks the reason for each quarantine.
        quarantined: allowsFailures,
      };
      if (!isPermittedByCode[error.code])
        simulator.reportViolation(`${description} failed with code ${error.code}: ${error.message}`);
      throw error;
    } finally {
      checkDeadline();
      deadlineTimer.close();
      this.pendingCallCount--;
    }
  }

  /** Like `sendCall`, for a workload that needs only to know whether the command took effect. */
  sendCommand(...parameters: Parameters<CallMonitor["sendCall"]>): Promise<AppliedStatus> {
    return this.sendCall(...parameters).then(
      () => "yes",
      (error: unknown) => (error instanceof ShardlingError ? error.applied : Promise.reject(error)),
    );
  }
}
