/** Appends, rejections, deletions and reads on a few entities. They must be linearizable and keep each client's order. */
import { type CommandContext, defineEntity, RetryableError } from "../../../entity/index.ts";
import { checkHistory } from "../../checker/check.ts";
import { ledgerModel } from "../../checker/ledger-model.ts";
import {
  getReplyFromRejection,
  ledgerDefinition,
  type LedgerInput,
  type LedgerOutput,
} from "../../checker/ledger.ts";
import { HistoryRecorder } from "../../checker/recorder.ts";
import type { SimulatedClient } from "../../harness/simulated-cluster.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { createArray } from "../../support/create-array.ts";
import type { Workload, WorkloadContext } from "./workload.ts";

/** The operations between overlapping resets could have run in any order, and the checker must try each order. */
const MAX_RESETS_PER_LEDGER = 3;

interface HandlerInput {
  /** "SOURCE#NUMBER". Reads have none. */
  token?: string;
  sleepMs: number;
  paddingBytes: number;
}

export function createLedgerWorkload({
  simulator,
  calls,
  idleMs,
  maxHandlerMs,
  isSteady,
}: WorkloadContext): Workload {
  const { random } = simulator;
  const ids = createArray(random.pickItem([1, 2, 4, 12]), (index) => `ledger${index}`);
  const idempotencyKeyProbability = random.pickItem([0, 0, 0.2, 0.9]);
  let randomFailureProbability = random.pickItem([0, 0.3]);
  const largePaddingBytes = random.pickItem([0, 0, 600, 600, 5000, 40_000]);
  const methods = [
    "append",
    "append",
    "append",
    "read",
    "read",
    ...random.pickSubset(["reject", "reset", "read"]),
  ];
  const recorder = new HistoryRecorder<LedgerInput, LedgerOutput>(
    { now: () => simulator.nowMs },
    getReplyFromRejection,
  );
  /** Keyed by token source and ledger id. */
  const lastTokenNumbers = new Map<string, number>();
  const resetCountsById = new Map<string, number>();
  let tokenCount = 0;

  function checkCommandOrder(id: string, token: string | undefined): void {
    if (token === undefined || !isSteady()) return;
    const [source, tokenNumber] = token.split("#");
    const key = `${source} ${id}`;
    if (Number(tokenNumber) < (lastTokenNumbers.get(key) ?? 0))
      simulator.reportViolation(`${token} ran out of order on ${id}`);
    lastTokenNumbers.set(key, Number(tokenNumber));
    simulator.incrementCounter("checks/command order");
  }

  /** Adds the order check, random failures, latency and reply padding to each handler. */
  const wrapHandlers = (handlers: Record<string, (ctx: never, token: string) => object>) =>
    Object.fromEntries(
      Object.entries(handlers).map(([name, handler]) => [
        name,
        (ctx: CommandContext<unknown>, { token, sleepMs, paddingBytes }: HandlerInput) => {
          checkCommandOrder(ctx.id, token);
          // A duplicate of this call could succeed. It must not be applied once the caller has been told `applied: "no"`.
          if (token !== undefined && random.nextBoolean(randomFailureProbability))
            throw new (random.nextBoolean(0.5) ? Error : RetryableError)("injected failure");
          const reply = { output: handler(ctx as never, token!), padding: "x".repeat(paddingBytes) };
          if (sleepMs === 0) return reply;
          const sleep = ctx.use(sleepResource);
          return sleep(sleepMs).then(() => reply);
        },
      ]),
    );
  const definition = defineEntity({
    name: "ledger",
    idleMs,
    initial: ledgerDefinition.initial,
    commands: wrapHandlers(ledgerDefinition.commands),
    queries: wrapHandlers(ledgerDefinition.queries) as never,
  });

  function sendAttempt(
    client: SimulatedClient,
    id: string,
    input: LedgerInput,
    handlerInput: HandlerInput,
    idempotencyKey?: string,
  ) {
    const description = `${input.method} ${handlerInput.token ?? ""} on ${id}${idempotencyKey ? ` with key ${idempotencyKey}` : ""}`;
    const send = (options: object): Promise<{ output: LedgerOutput }> =>
      (client.entity(definition, id) as any)[input.method](handlerInput, { ...options, idempotencyKey });
    const sendForOutput = async () => (await calls.sendCall(client, description, send)).output;
    return recorder.recordCall(id, input, sendForOutput, idempotencyKey);
  }

  /** If the operation gets an idempotency key, any of `retryClients` may repeat it later. */
  function startOperation(
    client: SimulatedClient,
    id: string,
    method: string,
    retryClients: SimulatedClient[] = [],
  ) {
    const hasKey =
      method !== "read" && retryClients.length > 0 && random.nextBoolean(idempotencyKeyProbability);
    const tokenNumber = ++tokenCount;
    // A command with a key may first run as another client's retry, so it has no position in any client's order.
    const token = `${hasKey ? `key${tokenNumber}` : client.process.host}#${tokenNumber}`;
    const input = (
      method === "append" || method === "reject" ? { method, token } : { method }
    ) as LedgerInput;
    const handlerInput = {
      ...(method !== "read" && { token }),
      sleepMs: maxHandlerMs > 0 && random.nextBoolean(0.2) ? random.nextLogUniform(1, maxHandlerMs) : 0,
      paddingBytes: random.nextBoolean(0.3) ? largePaddingBytes : 0,
    };
    const idempotencyKey = hasKey ? token : undefined;
    for (let retryCount = hasKey ? random.nextInteger(3) : 0; retryCount > 0; retryCount--) {
      const retryClient = random.pickItem(retryClients);
      calls.pendingCallCount++;
      retryClient.process.runtime.setTimeout(random.nextLogUniform(1, 2000), () => {
        simulator.incrementCounter("coverage/retries with an idempotency key");
        void sendAttempt(retryClient, id, input, handlerInput, idempotencyKey);
        calls.pendingCallCount--;
      });
    }
    return sendAttempt(client, id, input, handlerInput, idempotencyKey);
  }

  return {
    definition,
    hotIds: ids,
    startCalls(client, { clients }) {
      const id = random.pickItem(ids);
      for (let remainingCount = random.pickItem([1, 1, 1, 2, 6]); remainingCount > 0; remainingCount--) {
        const method = random.pickItem(methods);
        if (method === "reset") resetCountsById.set(id, (resetCountsById.get(id) ?? 0) + 1);
        if (method !== "reset" || resetCountsById.get(id)! <= MAX_RESETS_PER_LEDGER)
          void startOperation(client, id, method, clients);
      }
    },
    async verifyResults({ clients }) {
      randomFailureProbability = 0;
      // A final write reveals any write that was committed without being observed.
      await Promise.all(
        ids.map((id, index) => startOperation(clients[index % clients.length]!, id, "append")),
      );
      const result = checkHistory(ledgerModel, recorder.readHistory());
      if (result.verdict !== "ok") simulator.reportViolation(result.explanation);
    },
  };
}
