/** Transactions, sends of them, plain commands and queries on a few wallets. The history must be strictly serializable. */
import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { ShardlingError } from "../../../core/errors.ts";
import {
  type CommandContext,
  defineEntity,
  defineTransaction,
  type QueryContext,
} from "../../../entity/index.ts";
import { TRANSACTION_TYPE } from "../../../rpc/transaction-target.ts";
import { RECORD_PREFIX } from "../../../store/records/keys.ts";
import { HistoryRecorder } from "../../checker/recorder.ts";
import { checkStrictSerializability } from "../../checker/serializability/check.ts";
import type { KeyState, MultiKeyInput, MultiKeyOutput } from "../../checker/serializability/history.ts";
import {
  createWalletDefinition,
  createWalletRequest,
  getRecordedInput,
  getStatesFromRejection,
  listWalletIds,
  runWalletRequest,
  type WalletRequest,
} from "../../checker/serializability/wallet.ts";
import type { SimulatedClient } from "../../harness/simulated-cluster.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { createArray } from "../../support/create-array.ts";
import type { MonitoredCluster } from "../monitored-cluster.ts";
import type { Workload, WorkloadContext } from "./workload.ts";

interface Request extends WalletRequest {
  sleepMs: number;
  /** Gives the first wallet a timer, whose index entry must precede the commit. */
  hasTimer: boolean;
}

function defineWallets(idleMs: number) {
  const spec = createWalletDefinition(1);
  const wallet = defineEntity({
    ...spec,
    idleMs,
    commands: {
      ...spec.commands,
      sendRequest: (ctx: CommandContext<any, string, any, any>, request: Request): void =>
        ctx.sendTransaction(walletRequest, request),
      startTimer: (ctx: CommandContext<any, string, any, any>) =>
        ctx.schedule("timer", { method: "tick", afterMs: 300 }),
      tick() {},
    },
    queries: {
      ...spec.queries,
      sleep: (ctx: QueryContext<any, string, any>, sleepMs: number) => ctx.use(sleepResource)(sleepMs),
    },
  });
  const walletRequest = defineTransaction({
    name: "walletRequest",
    entities: (request: Request, entity) => ({
      wallets: listWalletIds(request).map((id) => entity(wallet, id)),
    }),
    async run({ wallets }, request): Promise<MultiKeyOutput> {
      if (request.hasTimer) await wallets[0]!.startTimer();
      const states = await runWalletRequest(wallets, request);
      if (request.sleepMs > 0) await wallets[0]!.sleep(request.sleepMs);
      return states;
    },
  });
  return { wallet, walletRequest };
}

export function createTransactionWorkload({
  simulator,
  calls,
  idleMs,
  maxHandlerMs,
}: WorkloadContext): Workload {
  const { random } = simulator;
  const { wallet, walletRequest } = defineWallets(idleMs);
  const ids = createArray(random.pickItem([2, 4, 12, 40]), String);
  const idempotencyKeyProbability = random.pickItem([0, 0.5]);
  const recorder = new HistoryRecorder<MultiKeyInput, MultiKeyOutput>(
    { now: () => simulator.nowMs },
    getStatesFromRejection,
  );
  const acknowledgedSends: Request[] = [];
  let requestCount = 0;
  let isMonitoring = false;

  /** A commit's partitions follow its participants. At that point the store is what a backup would contain. */
  function monitorStoredTotal(cluster: MonitoredCluster): void {
    cluster.timing.store.onWrite(({ key }) => {
      if (!key.startsWith(RECORD_PREFIX + TRANSACTION_TYPE)) return;
      let total = 0;
      for (const { state } of cluster.records.readEntities<KeyState>("wallet").values())
        total += state?.balance ?? 0;
      simulator.incrementCounter("checks/stored totals after a transaction");
      if (total !== 0) simulator.reportViolation(`the stored wallets hold ${total}, expected 0`);
    });
  }

  function createRequest(walletCount: number): Request {
    const walletIds = [...new Set(createArray(walletCount, () => random.pickItem(ids)))];
    return {
      ...createWalletRequest(random, `request${++requestCount}`, walletIds),
      sleepMs: maxHandlerMs > 0 && random.nextBoolean(0.05) ? random.nextLogUniform(1, maxHandlerMs) : 0,
      hasTimer: random.nextBoolean(0.1),
    };
  }

  function runTransaction(
    client: SimulatedClient,
    request: Request,
    idempotencyKey: string | undefined,
  ): void {
    const send = () =>
      calls.sendCall(client, `transaction ${JSON.stringify(request)}`, (options) =>
        client.runTransaction(walletRequest, request, { ...options, idempotencyKey }),
      );
    void recorder.recordCall("all", getRecordedInput(request), send, idempotencyKey);
  }

  function startTransaction(client: SimulatedClient, cluster: MonitoredCluster): void {
    const request = createRequest(random.pickItem([2, 2, 3, 5]));
    const idempotencyKey = random.nextBoolean(idempotencyKeyProbability) ? request.id : undefined;
    runTransaction(client, request, idempotencyKey);
    if (!idempotencyKey || random.nextBoolean(0.5)) return;
    const retryClient = random.pickItem(cluster.clients);
    calls.pendingCallCount++;
    retryClient.process.runtime.setTimeout(random.nextLogUniform(1, 1000), () => {
      runTransaction(retryClient, request, idempotencyKey);
      calls.pendingCallCount--;
    });
  }

  function startPlainCall(client: SimulatedClient): void {
    const request = { ...createRequest(1), shouldThrow: false };
    const [id] = listWalletIds(request) as [string];
    const reference = client.entity(wallet, id);
    const send = async () => ({
      [id]: await calls.sendCall(client, `${request.id} on wallet ${id}`, (options) =>
        id in request.writes
          ? reference.add({ id: request.id, amount: 0 }, options)
          : reference.read(undefined, options),
      ),
    });
    void recorder.recordCall("all", getRecordedInput(request), send);
  }

  /** The transaction runs at some time after the reply, so the history has it as a call with an unknown outcome. */
  function startSend(client: SimulatedClient): void {
    const request = { ...createRequest(2), shouldThrow: false };
    void recorder.recordCall("all", getRecordedInput(request), async () => {
      const status = await calls.sendCommand(client, `send of ${request.id}`, (options) =>
        client.entity(wallet, ids[0]!).sendRequest(request, options),
      );
      if (status === "yes") acknowledgedSends.push(request);
      throw new ShardlingError("timeout", "sent", { applied: status === "no" ? "no" : "unknown" });
    });
  }

  return {
    definition: wallet,
    transactions: [walletRequest],
    hotIds: ids.slice(0, 4),
    startCalls(client, cluster) {
      if (!isMonitoring) monitorStoredTotal(cluster);
      isMonitoring = true;
      for (let remainingCount = random.pickItem([1, 1, 4]); remainingCount > 0; remainingCount--) {
        const choice = random.random();
        if (choice < 0.55) startTransaction(client, cluster);
        else if (choice < 0.95) startPlainCall(client);
        else startSend(client);
      }
    },
    findPendingWork(cluster) {
      const { outbox = [] } = cluster.records.readEntities("wallet").get(ids[0]!) ?? {};
      return outbox.length > 0 ? `wallet ${ids[0]} has undelivered transactions` : undefined;
    },
    async verifyResults(cluster) {
      // A transaction whose caller has given up may still commit, so it reads until 2 passes agree.
      let logs: string[][] = [];
      for (let previous; !isDeepStrictEqual(previous, logs);) {
        [previous, logs] = [logs, []];
        for (const id of ids) logs.push(await cluster.clients[0]!.entity(wallet, id).readLog(0));
      }
      const writeLogs = new Map(ids.map((id, index) => [id, logs[index]!]));
      const operations = new Map(recorder.readHistory()).get("all") ?? [];
      const result = checkStrictSerializability(operations, writeLogs);
      if (result.verdict === "violation") simulator.reportViolation(result.explanation);
      for (const { id, writes } of acknowledgedSends)
        for (const walletId of Object.keys(writes))
          assert.ok(
            writeLogs.get(walletId)!.includes(id),
            `the send of ${id} has not changed wallet ${walletId}`,
          );
      simulator.incrementCounter("checks/operations in a strictly serializable history", operations.length);
      simulator.incrementCounter("coverage/transactions sent", acknowledgedSends.length);
    },
  };
}
