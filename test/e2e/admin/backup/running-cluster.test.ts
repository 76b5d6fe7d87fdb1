import { expect, test } from "vitest";
import type { BackupRecord } from "../../../../admin/backup/file-format.ts";
import { sumBy } from "../../../../core/collections/sum.ts";
import { defineEntity, defineTransaction, type DomainEvent } from "../../../../entity/index.ts";
import { ABSENT, listAll, type Store } from "../../../../store/store.ts";
import { wallet } from "../../../fixtures/data/entities.ts";
import {
  InProcessCluster,
  type InProcessClusterOptions,
  startCluster,
} from "../../../harness/in-process-cluster.ts";
import {
  createBackup,
  createEmptyStore,
  createStores,
  createStoresWithStoppedClock,
  exportToText,
  importFromText,
  parseHeader,
  readRecords,
} from "../../../support/backups.ts";
import { SeededRandom } from "../../../support/seeded-random.ts";
import { createSequence, runConcurrently } from "../../../support/sequence.ts";
import { natsStore, postgresStore, sqliteStore } from "../../../support/stores.ts";
import { waitUntil } from "../../../support/wait-until.ts";

const INITIAL_BALANCE = 1000;
const EXPORT_COUNT = 20;
const TRANSACTION_EXPORT_COUNT = 3;
/** The filler records sort between the 2 groups of accounts, so that the groups are on different pages of a snapshot. */
const ACCOUNT_IDS = ["a", "z"].flatMap((group) => createSequence(25).map((index) => `${group}${index}`));
const FILLER_PREFIX = "entity/account/m";
/** The page size of a snapshot. */
const FILLER_COUNT = 1000;
/** An export waits for a lease renewal, so the lease is short. */
const nodeOptions = { leaseMs: 3000 };

const account = defineEntity({
  name: "account",
  initial: () => ({ balance: INITIAL_BALANCE }),
  commands: {
    deposit: (ctx, cents: number) => void (ctx.state.balance += cents),
    transfer(ctx, { to, cents }: { to: string; cents: number }) {
      ctx.state.balance -= cents;
      ctx.send(account, to).deposit(cents);
    },
  },
  queries: { balance: (ctx) => ctx.state.balance },
});

type Transfer = { from: string; to: string; cents: number };

const transfer = defineTransaction({
  name: "transfer",
  entities: ({ from, to }: Transfer, entity) => ({ from: entity(account, from), to: entity(account, to) }),
  async run({ from, to }, { cents }) {
    await from.deposit(-cents);
    await to.deposit(cents);
  },
});

/** Imports `backup` into a new embedded store, and runs `task` with a cluster on that store. */
async function runWithRestoredCluster(
  backup: string,
  options: InProcessClusterOptions,
  task: (cluster: InProcessCluster) => Promise<void>,
) {
  const { url, stores } = await createEmptyStore();
  await importFromText(stores, backup);
  const cluster = new InProcessCluster();
  try {
    await task(await cluster.start({ ...options, storeUrl: url }));
  } finally {
    await Promise.all([cluster.stop(), stores.store.close()]);
  }
}

/** Returns the cluster's store, changed so that 16 callers transfer before, during and between the pages of a snapshot. */
function addTransfersToSnapshots(
  { store, storeSpy }: InProcessCluster,
  runTransfer: (input: Transfer) => Promise<unknown>,
): Store {
  const random = new SeededRandom(1);
  const sendTransfer = () =>
    runTransfer({
      from: random.pickItem(ACCOUNT_IDS),
      to: random.pickItem(ACCOUNT_IDS),
      cents: 1 + random.nextInteger(50),
    });
  return {
    ...storeSpy.wrapStore(store, "export"),
    async *readSnapshot(prefix) {
      let isTransferring = true;
      let transferCount = 0;
      const callers = runConcurrently(16, async () => {
        for (; isTransferring; transferCount++) await sendTransfer();
      });
      const waitForTransfers = (targetCount = transferCount + 32) =>
        waitUntil(() => transferCount >= targetCount);
      try {
        await waitForTransfers();
        let pageCount = 0;
        for await (const page of store.readSnapshot(prefix)) {
          if (pageCount++ === 0) await waitForTransfers();
          yield page;
        }
        expect(pageCount).toBeGreaterThan(1);
      } finally {
        isTransferring = false;
        await callers;
      }
    },
  };
}

/** Importing the filler 20 times would take most of the test's time. */
async function removeFiller(backup: string): Promise<string> {
  const isFiller = ([key]: BackupRecord) => key.startsWith(FILLER_PREFIX);
  const records = await readRecords(backup);
  expect(records.filter(isFiller)).toHaveLength(FILLER_COUNT);
  return createBackup(
    records.filter((record) => !isFiller(record)),
    parseHeader(backup),
  );
}

async function startBank(storeUrl: string): Promise<InProcessCluster> {
  const cluster = await startCluster({ entities: [account, transfer], storeUrl, nodeCount: 2, nodeOptions });
  const openAccounts = (group: string) =>
    Promise.all(
      ACCOUNT_IDS.filter((id) => id.startsWith(group)).map((id) =>
        cluster.client.entity(account, id).deposit(1),
      ),
    );
  await openAccounts("a");
  const { value } = (await cluster.store.get("entity/account/a1"))!;
  await runConcurrently(FILLER_COUNT, (index) =>
    cluster.store.put(`${FILLER_PREFIX}${index}`, value, ABSENT),
  );
  // SQLite's snapshot is in insertion order.
  await openAccounts("z");
  return cluster;
}

test.for([sqliteStore, postgresStore])(
  "$name: each of 20 exports under concurrent transfers restores to the exact total",
  { timeout: 120_000 },
  async ({ url }, { skip }) => {
    const source = await startBank(await url(skip));
    const stores = createStoresWithStoppedClock(
      addTransfersToSnapshots(source, ({ from, ...input }) =>
        source.client.entity(account, from).transfer(input),
      ),
    );

    let backupsWithSendsCount = 0;
    for (let index = 0; index < EXPORT_COUNT; index++) {
      const backup = await exportToText(stores);
      expect(parseHeader(backup).wasRunning).toBe(true);
      if (backup.includes('kind\\":\\"send')) backupsWithSendsCount++;
      await runWithRestoredCluster(
        await removeFiller(backup),
        { entities: [account] },
        async ({ client, store }) => {
          await waitUntil(async () =>
            (await listAll(store, "entity/")).every(({ value }) => !value.includes('"send"')),
          );
          const balances = await Promise.all(ACCOUNT_IDS.map((id) => client.entity(account, id).balance()));
          expect(sumBy(balances, (balance) => balance)).toBe(ACCOUNT_IDS.length * (INITIAL_BALANCE + 1));
        },
      );
    }
    expect(backupsWithSendsCount).toBeGreaterThan(EXPORT_COUNT / 2);
  },
);

test.for([sqliteStore, postgresStore])(
  "$name: no export under concurrent transactions holds half of one",
  { timeout: 120_000 },
  async ({ url }, { skip }) => {
    const source = await startBank(await url(skip));
    const stores = createStoresWithStoppedClock(
      addTransfersToSnapshots(source, (input) => source.client.runTransaction(transfer, input)),
    );
    const distinctBalances = new Set<string>();
    for (let index = 0; index < TRANSACTION_EXPORT_COUNT; index++) {
      const backup = await removeFiller(await exportToText(stores));
      await runWithRestoredCluster(backup, { entities: [account, transfer] }, async ({ client }) => {
        const balances = await Promise.all(ACCOUNT_IDS.map((id) => client.entity(account, id).balance()));
        expect(sumBy(balances, (balance) => balance)).toBe(ACCOUNT_IDS.length * (INITIAL_BALANCE + 1));
        distinctBalances.add(balances.join());
      });
    }
    expect(distinctBalances.size).toBe(TRANSACTION_EXPORT_COUNT);
  },
);

test("on NATS, an export fails while the cluster runs, and succeeds once it has stopped", async ({
  skip,
}) => {
  const cluster = await startCluster({
    entities: [wallet],
    storeUrl: await natsStore.url(skip),
    nodeOptions,
  });
  await cluster.client.entity(wallet, "a").deposit(5);
  await expect(exportToText(createStoresWithStoppedClock(cluster.store))).rejects.toThrow(
    /is running.*stop its nodes/,
  );
  await Promise.all([...cluster.routers, ...cluster.nodes].map((server) => server.stop()));
  const backup = await exportToText(createStores(cluster.store));
  await runWithRestoredCluster(backup, { entities: [wallet] }, async ({ client }) => {
    expect(await client.entity(wallet, "a").state()).toMatchObject({ balance: 5 });
  });
});

test("a backup taken while an entity spills idempotency keys has exactly the keys of its state", async () => {
  const source = await startCluster({ entities: [wallet], nodeOptions });
  const depositWithKey = ({ client }: InProcessCluster, index: number) =>
    client.entity(wallet, "hot").deposit(1, { idempotencyKey: `key-${index}` });
  let sentCount = 0;
  let isDepositing = true;
  const callers = runConcurrently(8, async () => {
    while (isDepositing) await depositWithKey(source, sentCount++);
  });
  await waitUntil(async () => (await listAll(source.store, "child/")).length > 4);
  const backup = await exportToText(createStoresWithStoppedClock(source.store)).finally(
    () => (isDepositing = false),
  );
  await callers;

  await runWithRestoredCluster(backup, { entities: [wallet] }, async (restored) => {
    const entity = restored.client.entity(wallet, "hot");
    expect((await entity.state()).balance).toBeGreaterThan(100);
    await Promise.all(Array.from({ length: sentCount }, (_, index) => depositWithKey(restored, index)));
    expect((await entity.state()).balance).toBe(sentCount);
  });
});

test("events have new ids after each restore", async () => {
  const events: DomainEvent[] = [];
  const options = {
    entities: [wallet],
    nodeOptions: { ...nodeOptions, onEvent: (event: DomainEvent) => void events.push(event) },
  };
  async function emitEvent({ client, store }: InProcessCluster, text: string): Promise<void> {
    await client.entity(wallet, "a").announce(text);
    await waitUntil(async () => (await store.get("entity/wallet/a"))!.value.includes('"pending":[]'));
  }
  const source = await startCluster(options);
  await emitEvent(source, "before the backup");
  await Promise.all([...source.routers, ...source.nodes].map((server) => server.stop()));
  const backup = await exportToText(createStores(source.store));
  for (const text of ["first restore", "second restore"])
    await runWithRestoredCluster(backup, options, (restored) => emitEvent(restored, text));
  expect(events.map(({ sequence }) => sequence)).toEqual([1, 2, 2]);
  expect(new Set(events.map(({ id }) => id)).size).toBe(3);
});
