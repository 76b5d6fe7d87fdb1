import { type Client, ShardlingError } from "../../../client/index.ts";
import { account } from "../../../examples/bank/entities.ts";
import { createSequence } from "../../support/sequence.ts";

const CALLER_COUNT = 64;
/** New accounts keep the store growing: overwriting a record may need no free space. */
const DEPOSITS_PER_ACCOUNT = 20;
/** Half of the callers reach their deadline while the disk is full. The others wait until it has free space. */
const TIMEOUTS_MS = [1000, 30_000];
const RETRYABLE_CODES = new Set(["timeout", "unavailable", "overloaded"]);

/** Callers deposit 1 cent at a time, each into its own accounts, and retry a deposit with its key until it is acknowledged. */
export class DepositWorkload {
  acknowledgedCount = 0;
  readonly errors: ShardlingError[] = [];
  /** Replies whose balance differs from the number of deposits acknowledged for that account. */
  readonly incorrectReplies: string[] = [];
  private readonly expectedBalances = new Map<string, number>();
  private readonly acknowledgedCountByCaller = createSequence(CALLER_COUNT).map(() => 0);
  private readonly callers: Promise<unknown>;
  private state: "running" | "stopping" | "aborted" = "running";

  constructor(client: Client) {
    this.callers = Promise.all(
      createSequence(CALLER_COUNT).map((_, caller) => this.runCaller(client, caller)),
    );
  }

  /** Returns a condition that holds once every caller has had 2 more acknowledgements, so 1 for a new deposit. */
  createProgressCondition(): () => boolean {
    const startCounts = [...this.acknowledgedCountByCaller];
    return () => this.acknowledgedCountByCaller.every((count, caller) => count >= startCounts[caller]! + 2);
  }

  /** Resolves when every deposit that was started is acknowledged. */
  async stop(): Promise<void> {
    this.state = "stopping";
    await this.callers;
  }

  /** Ends the retries, for the cleanup of a failed test. */
  abort(): void {
    this.state = "aborted";
  }

  /** After `stop`: compares each account's balance with its acknowledged deposits. */
  async auditBalances(client: Client): Promise<{ lostCount: number; duplicateCount: number }> {
    const audit = { lostCount: 0, duplicateCount: 0 };
    const accounts = this.expectedBalances.entries();
    const readBalances = async () => {
      for (const [id, expected] of accounts) {
        const balance = await client.entity(account, id).balance();
        audit.lostCount += Math.max(0, expected - balance);
        audit.duplicateCount += Math.max(0, balance - expected);
      }
    };
    await Promise.all(createSequence(CALLER_COUNT).map(readBalances));
    return audit;
  }

  private async runCaller(client: Client, caller: number): Promise<void> {
    const timeoutMs = TIMEOUTS_MS[caller % TIMEOUTS_MS.length]!;
    for (let sequence = 0; this.state === "running"; sequence++) {
      const id = `${caller}-${Math.floor(sequence / DEPOSITS_PER_ACCOUNT)}`;
      const options = { idempotencyKey: `deposit-${caller}-${sequence}`, timeoutMs };
      const balance = await this.retryDeposit(() => client.entity(account, id).deposit(1, options));
      if (balance === undefined) return;
      const expected = (this.expectedBalances.get(id) ?? 0) + 1;
      if (balance !== expected) this.incorrectReplies.push(`account ${id}: ${balance}, expected ${expected}`);
      this.expectedBalances.set(id, expected);
      this.acknowledgedCountByCaller[caller]!++;
      this.acknowledgedCount++;
    }
  }

  /** Returns undefined if the workload is aborted first. */
  private async retryDeposit(deposit: () => Promise<number>): Promise<number | undefined> {
    for (;;) {
      try {
        return await deposit();
      } catch (error) {
        if (this.state === "aborted") return undefined;
        if (!(error instanceof ShardlingError && RETRYABLE_CODES.has(error.code))) throw error;
        this.errors.push(error);
      }
    }
  }
}
