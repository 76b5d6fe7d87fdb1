/** Transfers between accounts of examples/bank. Every 10th account is frozen, so a transfer to it must be refunded. */
import type { EntityReference } from "../../client/index.ts";
import { sumBy } from "../../core/collections/sum.ts";
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";
import type { SeededRandom } from "../support/seeded-random.ts";
import { retryUntilSuccess } from "../support/wait-until.ts";
import type { ClientPool } from "./client-pool.ts";
import type { account } from "./entities.ts";
import type { Workload } from "./workload.ts";

const ACCOUNT_COUNT = 1000;
const HOT_ACCOUNT_COUNT = 5;
const OPERATIONS_PER_SECOND = 60;
const INITIAL_BALANCE = 10_000;
const MAX_ATTEMPTS = 3;

type TransferOutcome = "paid" | "declined" | "not applied" | "unknown";

const isFrozen = (accountIndex: number) => accountIndex % 10 === 0;

export class BankWorkload implements Workload {
  readonly name = "bank";
  readonly operationsPerSecond: number;
  private readonly clients: ClientPool;
  private readonly random: SeededRandom;
  /** The balances once every send is delivered. A transfer with an unknown outcome makes both of its balances NaN. */
  private readonly expectedBalances: number[];
  private readonly outcomeCounts = { paid: 0, refunded: 0, declined: 0, unknown: 0 };
  private nextKeyIndex = 0;

  private constructor(clients: ClientPool, random: SeededRandom, loadFactor: number) {
    this.clients = clients;
    this.random = random;
    this.operationsPerSecond = OPERATIONS_PER_SECOND * loadFactor;
    const accountCount = Math.max(HOT_ACCOUNT_COUNT, Math.round(ACCOUNT_COUNT * loadFactor));
    this.expectedBalances = Array.from({ length: accountCount }, () => INITIAL_BALANCE);
  }

  /** Opens the accounts. `loadFactor` scales their number and the rate of transfers. */
  static async create(clients: ClientPool, random: SeededRandom, loadFactor: number): Promise<BankWorkload> {
    const workload = new BankWorkload(clients, random, loadFactor);
    await workload.callEachAccount(async (reference, accountIndex) => {
      await reference.deposit(INITIAL_BALANCE);
      if (isFrozen(accountIndex)) await reference.freeze(true);
    });
    return workload;
  }

  async runOperation(): Promise<boolean> {
    const { random, expectedBalances } = this;
    const sourceIndex = random.nextInteger(
      random.nextBoolean(0.2) ? HOT_ACCOUNT_COUNT : expectedBalances.length,
    );
    const targetIndex = random.nextInteger(expectedBalances.length);
    const cents = Math.round(random.nextLogUniform(1, INITIAL_BALANCE / 10));
    const outcome = await this.sendTransfer(sourceIndex, targetIndex, cents);
    if (outcome === "not applied") return false;
    this.outcomeCounts[outcome === "paid" && isFrozen(targetIndex) ? "refunded" : outcome]++;
    if (outcome !== "declined" && !isFrozen(targetIndex)) {
      expectedBalances[sourceIndex]! -= outcome === "paid" ? cents : NaN;
      expectedBalances[targetIndex]! += outcome === "paid" ? cents : NaN;
    }
    return outcome !== "unknown";
  }

  async verifyState(printLine: (line: string) => void): Promise<string[]> {
    const { paid, refunded, declined, unknown } = this.outcomeCounts;
    printLine(`${paid} paid, ${refunded} refunded, ${declined} declined, ${unknown} unknown`);
    try {
      await retryUntilSuccess(() => this.checkBalances());
      // A duplicate send may still have been in flight during the first check that passed.
      printLine(await this.checkBalances());
      return [];
    } catch (error) {
      return [getErrorMessage(error)];
    }
  }

  /** Returns a summary, or throws if the total or a balance differs from the expected one. */
  private async checkBalances(): Promise<string> {
    const balances = await this.callEachAccount((reference) => reference.balance());
    const total = sumBy(balances, (balance) => balance);
    const expectedTotal = balances.length * INITIAL_BALANCE;
    const summary = `the total is ${total}, expected ${expectedTotal}`;
    const knownBalances = [...this.expectedBalances.entries()].filter(([, cents]) => !Number.isNaN(cents));
    const mismatches = knownBalances
      .filter(([index, cents]) => balances[index] !== cents)
      .map(([index, cents]) => `account ${index} has ${balances[index]}, expected ${cents}`);
    if (total === expectedTotal && mismatches.length === 0)
      return `${summary}; the ${knownBalances.length} balances with no unknown outcome are exact`;
    throw new Error([summary, `${mismatches.length} balances differ`, ...mismatches.slice(0, 5)].join("; "));
  }

  /** 50% of transfers have an idempotency key, and those are retried. */
  private async sendTransfer(
    sourceIndex: number,
    targetIndex: number,
    cents: number,
  ): Promise<TransferOutcome> {
    const idempotencyKey = this.random.nextBoolean(0.5) ? `transfer-${this.nextKeyIndex++}` : undefined;
    let outcome: TransferOutcome = "not applied";
    for (let attempt = 0; attempt < (idempotencyKey ? MAX_ATTEMPTS : 1); attempt++) {
      const allowShortTimeout = idempotencyKey !== undefined && attempt === 0;
      try {
        await this.clients.sendCall(this.random, { allowShortTimeout }, (client, options) =>
          client
            .entity<typeof account>("account", String(sourceIndex))
            .transfer({ to: String(targetIndex), cents }, { ...options, idempotencyKey }),
        );
        return "paid";
      } catch (error) {
        if (!(error instanceof ShardlingError)) throw error;
        if (error.code === "rejected") return "declined";
        if (error.applied === "unknown") outcome = "unknown";
      }
    }
    return outcome;
  }

  private callEachAccount<Result>(
    task: (reference: EntityReference<typeof account>, accountIndex: number) => Promise<Result>,
  ): Promise<Result[]> {
    return Promise.all(
      this.expectedBalances.map((_, accountIndex) =>
        this.clients.sendCall(this.random, { allowShortTimeout: false }, (client) =>
          task(client.entity<typeof account>("account", String(accountIndex)), accountIndex),
        ),
      ),
    );
  }
}
