/** Transactions, commands and queries on 6 hot and 194 cold wallets, checked for strict serializability. */
import { isDeepStrictEqual } from "node:util";
import type { CallOptions, Client } from "../../client/index.ts";
import { sumBy } from "../../core/collections/sum.ts";
import { getErrorMessage } from "../../core/errors.ts";
import { HistoryRecorder } from "../checker/recorder.ts";
import { checkStrictSerializability } from "../checker/serializability/check.ts";
import type { MultiKeyInput, MultiKeyOutput, WriteLogs } from "../checker/serializability/history.ts";
import {
  createWalletRequest,
  getRecordedInput,
  getStatesFromRejection,
  runWalletRequest,
  type WalletRequest,
} from "../checker/serializability/wallet.ts";
import { createArray } from "../support/create-array.ts";
import type { SeededRandom } from "../support/seeded-random.ts";
import type { ClientPool } from "./client-pool.ts";
import { updateWallets, wallet } from "./entities.ts";
import { RepeatableOperations } from "./repeatable-operations.ts";
import type { Workload } from "./workload.ts";

const WALLET_IDS = createArray(200, (index) => `wallet-${index}`);
const HOT_WALLET_COUNT = 6;
const OPERATIONS_PER_SECOND = 60;
const MAX_REPEATABLE_OPERATIONS = 500;

interface Operation {
  request: WalletRequest;
  /** Set for a plain command or query on this wallet. */
  plainWalletId?: string;
  idempotencyKey?: string;
}

function sendOperation(client: Client, { request, plainWalletId }: Operation, options: CallOptions) {
  if (plainWalletId === undefined) return client.runTransaction(updateWallets, request, options);
  const { add, read } = client.entity(wallet, plainWalletId);
  return runWalletRequest(
    [{ add: (write) => add(write, options), read: () => read(undefined, options) }],
    request,
  );
}

export class TransactionWorkload implements Workload {
  readonly name = "wallets";
  readonly operationsPerSecond: number;
  private readonly clients: ClientPool;
  private readonly random: SeededRandom;
  private readonly recorder = new HistoryRecorder<MultiKeyInput, MultiKeyOutput>(
    performance,
    getStatesFromRejection,
  );
  private readonly repeatableOperations: RepeatableOperations<Operation>;
  private readonly violations: string[] = [];
  private nextRequestIndex = 0;

  constructor(clients: ClientPool, random: SeededRandom, loadFactor: number) {
    this.clients = clients;
    this.random = random;
    this.repeatableOperations = new RepeatableOperations(random, MAX_REPEATABLE_OPERATIONS);
    this.operationsPerSecond = OPERATIONS_PER_SECOND * loadFactor;
  }

  async runOperation(): Promise<boolean> {
    const operation = this.repeatableOperations.selectOperation(() => this.createOperation());
    if (await this.recordOperation(operation, { allowShortTimeout: true })) return true;
    return operation.idempotencyKey !== undefined && (await this.recordOperation(operation)) !== undefined;
  }

  async verifyState(printLine: (line: string) => void): Promise<string[]> {
    try {
      await this.checkTotal(printLine);
      await this.checkHistory(printLine);
    } catch (error) {
      this.violations.unshift(getErrorMessage(error));
    }
    return this.violations.slice(0, 3);
  }

  /** The reads become part of the history, so the checker also compares each balance with its write log. */
  private async checkTotal(printLine: (line: string) => void): Promise<void> {
    const balances = await Promise.all(
      WALLET_IDS.map(async (id) => {
        const request = { id: `final-${id}`, reads: [id], writes: {}, shouldThrow: false };
        return (await this.recordOperation({ request, plainWalletId: id }))?.[id]?.balance ?? NaN;
      }),
    );
    const total = sumBy(balances, (balance) => balance);
    printLine(`the balances sum to ${total}, expected 0`);
    if (total !== 0) this.violations.push(`the wallets' balances sum to ${total}, expected 0`);
  }

  private async checkHistory(printLine: (line: string) => void): Promise<void> {
    const { ok, failed, unknown } = this.recorder.counts;
    printLine(`${ok} ok, ${failed} not applied, ${unknown} unknown`);
    // A transaction with an unknown outcome may still commit between the reads of 2 logs.
    let writeLogs = await this.readWriteLogs();
    for (let previous; !isDeepStrictEqual(previous, writeLogs); writeLogs = await this.readWriteLogs())
      previous = writeLogs;
    const startMs = performance.now();
    const operations = [...this.recorder.readHistory()].flatMap(([, recorded]) => recorded);
    const result = checkStrictSerializability(operations, writeLogs);
    const seconds = ((performance.now() - startMs) / 1000).toFixed(1);
    printLine(
      `${result.verdict === "ok" ? "strictly serializable" : result.verdict}, checked in ${seconds} s`,
    );
    if (result.verdict !== "ok") this.violations.unshift(result.explanation);
  }

  private async readWriteLogs(): Promise<WriteLogs> {
    const readWriteLog = async (id: string) => {
      const log: string[] = [];
      for (;;) {
        const page = await this.clients.sendCall(this.random, { allowShortTimeout: false }, (client) =>
          client.entity(wallet, id).readLog(log.length),
        );
        if (page.length === 0) return [id, log] as const;
        log.push(...page);
      }
    };
    return new Map(await Promise.all(WALLET_IDS.map(readWriteLog)));
  }

  private createOperation(): Operation {
    const { random } = this;
    const isPlain = random.nextBoolean(0.35);
    const pickWalletId = () =>
      WALLET_IDS[random.nextInteger(random.nextBoolean(0.5) ? HOT_WALLET_COUNT : WALLET_IDS.length)]!;
    const walletIds = [...new Set(createArray(isPlain ? 1 : random.pickItem([2, 2, 3, 8]), pickWalletId))];
    const request = createWalletRequest(random, `t${this.nextRequestIndex++}`, walletIds);
    const operation: Operation = isPlain
      ? { request: { ...request, shouldThrow: false }, plainWalletId: walletIds[0]! }
      : { request };
    // A query ignores an idempotency key.
    if ((isPlain && request.reads.length > 0) || !random.nextBoolean(0.25)) return operation;
    return { ...operation, idempotencyKey: request.id };
  }

  /** Resolves with undefined if there was no reply. */
  private async recordOperation(
    operation: Operation,
    timeoutPolicy = { allowShortTimeout: false },
  ): Promise<MultiKeyOutput | undefined> {
    const { request, idempotencyKey } = operation;
    const sendTransaction = () =>
      this.clients.sendCall(this.random, timeoutPolicy, (client, options) =>
        sendOperation(client, operation, { ...options, idempotencyKey }),
      );
    const result = await this.recorder.recordCall(
      "wallets",
      getRecordedInput(request),
      sendTransaction,
      idempotencyKey,
    );
    if (result.outcome === "ok") return result.output;
    if (result.error?.code === "rejected")
      this.violations.push(`${request.id} failed: ${result.error.message}`);
    return undefined;
  }
}
