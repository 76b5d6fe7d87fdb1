import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { Client, ShardlingError } from "shardling/client";
import type { account } from "../../examples/bank/entities.ts";
import { OccurrenceCounts } from "../support/occurrence-counts.ts";
import { waitUntil } from "../support/wait-until.ts";

export const BANK_MODULE_PATH = fileURLToPath(new URL("bank-module.js", import.meta.url));

/** One account, with its measurements since `resetMeasurements`. */
export interface Probe {
  id: string;
  /** The time of the first reply to a call that was sent after the reset. */
  firstReplyAtMs: number | undefined;
  maxLatencyMs: number;
}

/** Deposits into several accounts with the default timeout, one call at a time for each account, and checks every reply. */
export class DepositProbes implements AsyncDisposable {
  readonly all: Probe[];
  /** By error code. */
  readonly errors = new OccurrenceCounts();
  /** Replies that show a lost or duplicated deposit. */
  readonly incorrectReplies: string[] = [];
  /** The mean time between an account's reply and its next deposit. */
  meanPauseMs = 40;
  private resetAtMs = 0;
  private isStopping = false;
  private readonly loops: Promise<void>[];

  constructor(clients: Client[], accountCount = 48) {
    this.all = Array.from({ length: accountCount }, (_, index) => ({
      id: `probe-${index}`,
      firstReplyAtMs: undefined,
      maxLatencyMs: 0,
    }));
    this.loops = this.all.map((probe, index) => this.runProbe(probe, clients[index % clients.length]!));
  }

  /** Returns the time of the reset. */
  resetMeasurements(): number {
    for (const probe of this.all) {
      probe.firstReplyAtMs = undefined;
      probe.maxLatencyMs = 0;
    }
    return (this.resetAtMs = performance.now());
  }

  /** Waits until each account has replied to a call that was sent after the reset. */
  async waitForReplies(): Promise<void> {
    await waitUntil(() => this.all.every((probe) => probe.firstReplyAtMs), 40_000, "every account to reply");
  }

  async stop(): Promise<void> {
    this.isStopping = true;
    await Promise.all(this.loops);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  private async runProbe(probe: Probe, client: Client): Promise<void> {
    const reference = client.entity<typeof account>("account", probe.id);
    let acknowledgedCount = 0;
    let unknownCount = 0;
    while (!this.isStopping) {
      const sentAtMs = performance.now();
      try {
        const balance = await reference.deposit(1);
        acknowledgedCount++;
        if (balance < acknowledgedCount || balance > acknowledgedCount + unknownCount)
          this.incorrectReplies.push(
            `${probe.id} has balance ${balance} after ${acknowledgedCount} acknowledged deposits and ${unknownCount} with unknown outcome`,
          );
        if (sentAtMs >= this.resetAtMs) probe.firstReplyAtMs ??= performance.now();
      } catch (error) {
        const { code, applied } = error as ShardlingError;
        this.errors.increment(code);
        if (applied !== "no") unknownCount++;
      }
      probe.maxLatencyMs = Math.max(probe.maxLatencyMs, performance.now() - sentAtMs);
      await sleep(2 * this.meanPauseMs * Math.random());
    }
  }
}
