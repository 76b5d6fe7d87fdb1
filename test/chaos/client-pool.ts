import { type CallOptions, type Client, connect, ShardlingError } from "../../client/index.ts";
import { DEFAULT_TIMEOUT_MS } from "../../rpc/validation.ts";
import { OccurrenceCounts } from "../support/occurrence-counts.ts";
import type { SeededRandom } from "../support/seeded-random.ts";

/** This process's own timers fire late on a loaded machine. */
const DEADLINE_TOLERANCE_MS = 2000;
const EXPECTED_ERROR_CODES = new Set(["rejected", "timeout", "unavailable", "overloaded"]);

/** 2 routed and 2 direct clients. Checks that every call settles by its deadline, with an expected error code if any. */
export class ClientPool implements AsyncDisposable {
  readonly errorCounts = new OccurrenceCounts();
  /** The latest violation of each kind. */
  readonly violations = new Map<string, string>();
  maxLatencyMs = 0;
  private readonly clients: Client[];
  private readonly onError: (description: string) => void;

  private constructor(clients: Client[], onError: (description: string) => void) {
    this.clients = clients;
    this.onError = onError;
  }

  /** `onError` is called when a call with the default timeout fails other than by its handler's throw. */
  static async connect(routers: string[], onError: (description: string) => void): Promise<ClientPool> {
    const clients = [false, false, true, true].map((direct) => connect({ routers, direct }));
    return new ClientPool(await Promise.all(clients), onError);
  }

  /** Uses a random client. With `allowShortTimeout`, 15% of calls get a timeout that expires in flight or during a fault. */
  async sendCall<Result>(
    random: SeededRandom,
    { allowShortTimeout }: { allowShortTimeout: boolean },
    send: (client: Client, options: CallOptions) => Promise<Result>,
  ): Promise<Result> {
    const hasShortTimeout = allowShortTimeout && random.nextBoolean(0.15);
    const timeoutMs = hasShortTimeout ? Math.round(random.nextLogUniform(1, 3000)) : DEFAULT_TIMEOUT_MS;
    const startMs = performance.now();
    try {
      return await send(random.pickItem(this.clients), hasShortTimeout ? { timeoutMs } : {});
    } catch (error) {
      if (!(error instanceof ShardlingError) || error.code === "rejected") throw error;
      const { code, applied, message } = error;
      if (!EXPECTED_ERROR_CODES.has(code))
        this.violations.set(code, `a call failed with ${code}: ${message}`);
      this.errorCounts.increment(`${code}/${applied}${hasShortTimeout ? "" : " (default timeout)"}`);
      if (!hasShortTimeout) this.onError(`call sent at ${Math.round(startMs)} ms, ${code}: ${message}`);
      throw error;
    } finally {
      const latencyMs = performance.now() - startMs;
      this.maxLatencyMs = Math.max(this.maxLatencyMs, latencyMs);
      if (latencyMs > timeoutMs + DEADLINE_TOLERANCE_MS)
        this.violations.set(
          "deadline",
          `a call with timeoutMs ${timeoutMs} took ${Math.round(latencyMs)} ms`,
        );
    }
  }

  /** Repeats an idempotent call until its handler has returned or thrown. Only the first attempt may have a short timeout. */
  async sendUntilReplied<Result>(
    random: SeededRandom,
    send: (client: Client, options: CallOptions) => Promise<Result>,
  ): Promise<Result> {
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.sendCall(random, { allowShortTimeout: attempt === 0 }, send);
      } catch (error) {
        if (!(error instanceof ShardlingError) || error.code === "rejected") throw error;
      }
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.clients.map((client) => client.close()));
  }
}
