/** Appends, throwing commands, resets and reads on 6 hot and 194 cold ledgers, checked for linearizability. */
import { checkHistory } from "../checker/check.ts";
import { ledgerModel } from "../checker/ledger-model.ts";
import { getReplyFromRejection, type LedgerInput, type LedgerOutput } from "../checker/ledger.ts";
import { HistoryRecorder } from "../checker/recorder.ts";
import type { SeededRandom } from "../support/seeded-random.ts";
import type { ClientPool } from "./client-pool.ts";
import type { ledger } from "./entities.ts";
import { RepeatableOperations } from "./repeatable-operations.ts";
import type { Workload } from "./workload.ts";

const LEDGER_COUNT = 200;
const HOT_LEDGER_COUNT = 6;
const OPERATIONS_PER_SECOND = 600;
/** These 3 limits keep each history decidable for the checker. A ledger that reaches one of the last 2 is replaced. */
const MAX_IN_FLIGHT_PER_LEDGER = 48;
const MAX_UNKNOWN_PER_LEDGER = 100;
const MAX_CALLS_PER_LEDGER = 20_000;
const MAX_REPEATABLE_OPERATIONS = 2000;

interface TrackedLedger {
  id: string;
  inFlightCount: number;
  /** Commands with an unknown outcome. */
  unknownCount: number;
  callCount: number;
}

interface Operation {
  target: TrackedLedger;
  input: LedgerInput;
  idempotencyKey?: string;
}

export class LedgerWorkload implements Workload {
  readonly name = "ledgers";
  readonly operationsPerSecond: number;
  private readonly clients: ClientPool;
  private readonly random: SeededRandom;
  private readonly recorder = new HistoryRecorder<LedgerInput, LedgerOutput>(
    performance,
    getReplyFromRejection,
  );
  private readonly allLedgers: TrackedLedger[] = [];
  private readonly activeLedgers = Array.from({ length: LEDGER_COUNT }, () => this.createLedger());
  private readonly repeatableOperations: RepeatableOperations<Operation>;
  private nextTokenIndex = 0;

  /** `loadFactor` scales the rate of operations. */
  constructor(clients: ClientPool, random: SeededRandom, loadFactor: number) {
    this.clients = clients;
    this.random = random;
    this.repeatableOperations = new RepeatableOperations(random, MAX_REPEATABLE_OPERATIONS);
    this.operationsPerSecond = OPERATIONS_PER_SECOND * loadFactor;
  }

  async runOperation(): Promise<boolean> {
    const operation = this.repeatableOperations.selectOperation(() => this.createOperation());
    if (operation.target.inFlightCount >= MAX_IN_FLIGHT_PER_LEDGER) return false;
    if (await this.sendOperation(operation, { allowShortTimeout: true })) return true;
    return operation.idempotencyKey !== undefined && this.sendOperation(operation);
  }

  async verifyState(printLine: (line: string) => void): Promise<string[]> {
    const reads = this.allLedgers.map((target) => this.sendOperation({ target, input: { method: "read" } }));
    const failedReadCount = (await Promise.all(reads)).filter((hasReply) => !hasReply).length;
    const { ok, failed, unknown } = this.recorder.counts;
    printLine(`${ok} ok, ${failed} not applied, ${unknown} unknown, on ${this.allLedgers.length} keys`);
    const startMs = performance.now();
    const result = checkHistory(ledgerModel, this.recorder.readHistory());
    const seconds = ((performance.now() - startMs) / 1000).toFixed(1);
    printLine(`${result.verdict === "ok" ? "linearizable" : result.verdict}, checked in ${seconds} s`);
    return [
      ...(failedReadCount > 0 ? [`${failedReadCount} ledgers could not be read after the last fault`] : []),
      ...(result.verdict === "ok" ? [] : [result.explanation]),
    ];
  }

  private createLedger(): TrackedLedger {
    const tracked = {
      id: `ledger-${this.allLedgers.length}`,
      inFlightCount: 0,
      unknownCount: 0,
      callCount: 0,
    };
    this.allLedgers.push(tracked);
    return tracked;
  }

  private createOperation(): Operation {
    const { random, activeLedgers } = this;
    const index = random.nextInteger(random.nextBoolean(0.4) ? HOT_LEDGER_COUNT : LEDGER_COUNT);
    const { unknownCount, callCount } = activeLedgers[index]!;
    if (unknownCount >= MAX_UNKNOWN_PER_LEDGER || callCount >= MAX_CALLS_PER_LEDGER)
      activeLedgers[index] = this.createLedger();
    const target = activeLedgers[index]!;
    if (random.nextBoolean(0.35)) return { target, input: { method: "read" } };

    const token = `t${this.nextTokenIndex++}`;
    // Resets are rare, because one hides an anomaly in the commands just before it.
    const input: LedgerInput = random.nextBoolean(0.01)
      ? { method: "reset" }
      : { method: random.nextBoolean(0.1) ? "reject" : "append", token };
    return random.nextBoolean(0.25) ? { target, input, idempotencyKey: token } : { target, input };
  }

  /** Resolves with true if the entity replied. */
  private async sendOperation(
    { target, input, idempotencyKey }: Operation,
    timeoutPolicy = { allowShortTimeout: false },
  ): Promise<boolean> {
    const sendCall = () =>
      this.clients.sendCall<LedgerOutput>(this.random, timeoutPolicy, (client, timeoutOptions) => {
        const reference = client.entity<typeof ledger>("ledger", target.id);
        const options = { ...timeoutOptions, idempotencyKey };
        return "token" in input
          ? reference[input.method](input.token, options)
          : reference[input.method](undefined, options);
      });
    target.callCount++;
    target.inFlightCount++;
    const { outcome } = await this.recorder.recordCall(target.id, input, sendCall, idempotencyKey);
    target.inFlightCount--;
    if (outcome === "unknown" && input.method !== "read") target.unknownCount++;
    return outcome === "ok";
  }
}
