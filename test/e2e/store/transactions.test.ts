import { expect, test } from "vitest";
import { sumBy } from "../../../core/collections/sum.ts";
import { updateWallets, wallet } from "../../chaos/entities.ts";
import { HistoryRecorder } from "../../checker/recorder.ts";
import { checkStrictSerializability } from "../../checker/serializability/check.ts";
import type { MultiKeyInput, MultiKeyOutput } from "../../checker/serializability/history.ts";
import {
  createWalletRequest,
  getRecordedInput,
  getStatesFromRejection,
} from "../../checker/serializability/wallet.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { isNatsAvailable } from "../../support/nats.ts";
import { SeededRandom } from "../../support/seeded-random.ts";
import { runConcurrently } from "../../support/sequence.ts";
import { postgresStore, sqliteStore, startTestNats } from "../../support/stores.ts";

const WALLET_IDS = createArray(8, String);
const CALLER_COUNT = 16;
const REQUESTS_PER_CALLER = 12;

/** A stream with 1 replica refuses atomic batches. */
const replicatedNatsStore = {
  name: "NATS",
  async url(skip: (condition: boolean, note: string) => void) {
    skip(!isNatsAvailable, "nats-server was not found");
    return (await startTestNats({}, 3)).url;
  },
};

test.runIf(isNatsAvailable)("NATS with 1 replica refuses a transaction, and changes nothing", async () => {
  const { url } = await startTestNats();
  const { client } = await startCluster({ entities: [wallet, updateWallets], storeUrl: url });
  const request = { id: "first", reads: [], writes: { a: 1, b: -1 }, shouldThrow: false };
  await expect(client.runTransaction(updateWallets, request)).rejects.toMatchObject({
    code: "invalid_input",
    applied: "no",
    message: expect.stringMatching(/cannot run: a NATS stream with 1 replica/),
  });
  expect(await client.entity(wallet, "a").readLog(0)).toEqual([]);
});

test.for([sqliteStore, postgresStore, replicatedNatsStore])(
  "$name: concurrent transactions across 2 nodes are strictly serializable, and survive a restart",
  { timeout: 120_000 },
  async ({ url }, { skip }) => {
    const options = { entities: [wallet, updateWallets], storeUrl: await url(skip) };
    const cluster = await startCluster({ ...options, nodeCount: 2 });
    const owners = await Promise.all(
      WALLET_IDS.map(async (id) => (await cluster.locateEntity(wallet, id)).node),
    );
    expect(new Set(owners).size).toBe(2);

    const random = new SeededRandom(1);
    const recorder = new HistoryRecorder<MultiKeyInput, MultiKeyOutput>(performance, getStatesFromRejection);
    await runConcurrently(CALLER_COUNT, async (callerIndex) => {
      for (let index = 0; index < REQUESTS_PER_CALLER; index++) {
        const request = createWalletRequest(
          random,
          `${callerIndex}-${index}`,
          random.pickSubset(WALLET_IDS, 0.3),
        );
        await recorder.recordCall("wallets", getRecordedInput(request), () =>
          cluster.client.runTransaction(updateWallets, request),
        );
      }
    });
    expect(recorder.counts).toEqual({ ok: CALLER_COUNT * REQUESTS_PER_CALLER, failed: 0, unknown: 0 });
    await cluster.stop();

    const { client } = await startCluster(options);
    const writeLogs = await Promise.all(
      WALLET_IDS.map(async (id) => [id, await client.entity(wallet, id).readLog(0)] as const),
    );
    const operations = [...recorder.readHistory()].flatMap(([, recorded]) => recorded);
    expect(checkStrictSerializability(operations, new Map(writeLogs))).toEqual({ verdict: "ok" });
    const states = await Promise.all(WALLET_IDS.map((id) => client.entity(wallet, id).read()));
    expect(states.map(({ writeCount }) => writeCount)).toEqual(writeLogs.map(([, log]) => log.length));
    expect(sumBy(states, ({ balance }) => balance)).toBe(0);
  },
);
