/** Node and router processes whose store is on a disk that fills up. */
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, type TestContext, test } from "vitest";
import { connect } from "../../../client/index.ts";
import { account } from "../../../examples/bank/entities.ts";
import { BANK_MODULE_PATH } from "../../harness/deposit-probes.ts";
import { InProcessCluster } from "../../harness/in-process-cluster.ts";
import { ProcessCluster } from "../../harness/process-cluster.ts";
import { expectOneLineError, parseJsonOutput, runCli } from "../../support/cli.ts";
import { restartNatsServers } from "../../support/nats-supervisor.ts";
import { isNatsAvailable, startNats } from "../../support/nats.ts";
import { isPostgresAvailable, startPostgres } from "../../support/postgres.ts";
import { canMountDisk, mountSmallDisk } from "../../support/small-disk.ts";
import { waitUntil } from "../../support/wait-until.ts";
import { DepositWorkload } from "./deposit-workload.ts";

const FILL_COUNT = 3;
const MIN_FULL_MS = 2000;
const MAX_FULL_MS = 20_000;
const MAX_LOG_LINES_PER_FILL = 5;
const DISK_FULL_PATTERN = /disk is full|no space left on device/i;
/** If nats-server hangs on the full disk, that is the only cause that a client can report. */
const NATS_CAUSE_PATTERN = /no space left on device|cannot connect to NATS: timeout/i;

// Each disk and store server of the concurrent tests adds an exit listener.
process.setMaxListeners(20);

interface StoreOnDisk {
  url: string;
  /** Does what the store server's supervisor would, once there is free space. */
  superviseServer?(): Promise<unknown>;
  /** Kills the store server and starts it again. */
  restartServer?(): Promise<void>;
}

const STORE_FACTORIES: Record<string, (context: TestContext, directory: string) => Promise<StoreOnDisk>> = {
  SQLite: async (_context, directory) => ({ url: `file:${join(directory, "store")}` }),
  async NATS({ skip, onTestFinished }, dataDirectory) {
    skip(!isNatsAvailable, "nats-server is not available");
    const nats = await startNats({ dataDirectory });
    onTestFinished(() => nats.stop());
    return {
      url: nats.url,
      superviseServer: () => restartNatsServers(nats),
      restartServer: () => nats.servers[0]!.restart(),
    };
  },
  async PostgreSQL({ skip, onTestFinished }, parentDirectory) {
    skip(!isPostgresAvailable, "PostgreSQL is not available");
    const server = await startPostgres({ parentDirectory });
    onTestFinished(() => server.stop());
    return {
      url: server.url,
      superviseServer: () => server.ensureRunning(),
      restartServer: () => server.restart(),
    };
  },
};

function mountTestDisk({ onTestFinished }: TestContext) {
  const disk = mountSmallDisk(256);
  onTestFinished(() => disk.remove());
  return disk;
}

async function startProcesses({ onTestFinished }: TestContext, url: string) {
  const cluster = await ProcessCluster.start({
    store: { url },
    modulePath: BANK_MODULE_PATH,
    nodeCount: 1,
    routerCount: 1,
  });
  onTestFinished(() => cluster.stop());
  const client = await connect({ routers: [cluster.routers[0].address] });
  onTestFinished(() => client.close());
  return { cluster, client };
}

/** For reading a store after the fault. It starts faster than processes do. */
async function startInProcessCluster({ onTestFinished }: TestContext, storeUrl: string) {
  const cluster = new InProcessCluster();
  onTestFinished(() => cluster.stop());
  return cluster.start({ entities: [account], storeUrl });
}

/** Returns an embedded store on a new disk, whose running cluster has acknowledged a deposit of 100. */
async function startClusterWithDeposit(context: TestContext) {
  const disk = mountTestDisk(context);
  const url = `file:${join(disk.directory, "store")}`;
  const { cluster, client } = await startProcesses(context, url);
  await client.entity(account, "alice").deposit(100);
  return { disk, url, cluster };
}

async function expectNoDamage({ expect }: TestContext, storeUrl: string): Promise<void> {
  expect(parseJsonOutput(await runCli(["verify", "--json", "--store", storeUrl])).damage).toEqual([]);
}

async function expectDepositIsIntact(context: TestContext, storeUrl: string): Promise<void> {
  const { client } = await startInProcessCluster(context, storeUrl);
  context.expect(await client.entity(account, "alice").balance()).toBe(100);
  await expectNoDamage(context, storeUrl);
}

// Mounting a disk image needs root on Linux.
describe.skipIf(!canMountDisk).concurrent("a full disk", { timeout: 120_000 }, () => {
  test.for(Object.keys(STORE_FACTORIES))(
    "%s: each acknowledged deposit is applied once, although the disk fills repeatedly",
    async (storeName, context) => {
      const { expect } = context;
      const disk = mountTestDisk(context);
      const store = await STORE_FACTORIES[storeName]!(context, disk.directory);
      const { cluster, client } = await startProcesses(context, store.url);
      const workload = new DepositWorkload(client);
      context.onTestFinished(() => workload.abort());
      await waitUntil(workload.createProgressCondition());

      const causePattern = storeName === "NATS" ? NATS_CAUSE_PATTERN : DISK_FULL_PATTERN;
      const errorsByFill: string[][] = [];
      for (let fillIndex = 0; fillIndex < FILL_COUNT; fillIndex++) {
        const startIndex = workload.errors.length;
        const getErrorMessages = () => workload.errors.slice(startIndex).map(({ message }) => message);
        await disk.keepFullDuring(async () => {
          // A store first uses the space that is already allocated to its files, so wait for a failed write.
          const failure = waitUntil(
            () => getErrorMessages().some((message) => causePattern.test(message)),
            MAX_FULL_MS,
          );
          // A missing failure is asserted after the audit, so that it cannot hide lost deposits.
          await Promise.allSettled([failure, sleep(MIN_FULL_MS)]);
          errorsByFill.push(getErrorMessages());
        });
        await store.superviseServer?.();
        await waitUntil(workload.createProgressCondition());
      }
      await workload.stop();
      expect(cluster.unexpectedExits).toEqual([]);

      await cluster.killServers();
      await store.restartServer?.();
      const restarted = await startInProcessCluster(context, store.url);
      const audit = await workload.auditBalances(restarted.client);
      expect(audit, `of ${workload.acknowledgedCount} acknowledged deposits`).toEqual({
        lostCount: 0,
        duplicateCount: 0,
      });
      expect(workload.incorrectReplies).toEqual([]);
      for (const messages of errorsByFill)
        expect(messages).toContainEqual(expect.stringMatching(causePattern));
      expect(errorsByFill.flat()).toContainEqual(expect.stringMatching(DISK_FULL_PATTERN));
      // The log is rate-limited, so a fill that closely follows another may add no line.
      expect(cluster.nodes[0].log).toContainEqual(expect.stringMatching(DISK_FULL_PATTERN));
      for (const { log } of cluster.servers)
        expect(log.filter((line) => DISK_FULL_PATTERN.test(line)).length).toBeLessThanOrEqual(
          FILL_COUNT * MAX_LOG_LINES_PER_FILL,
        );
      await expectNoDamage(context, store.url);
    },
  );

  test("SQLite: a node that cannot start prints the cause in one line, and does not damage the store", async (context) => {
    const { disk, url, cluster } = await startClusterWithDeposit(context);
    // A clean shutdown deletes the WAL files, so the next start needs free space.
    await Promise.all(cluster.servers.map((server) => server.stop()));
    const result = await disk.keepFullDuring(() =>
      runCli(["node", BANK_MODULE_PATH, "--store", url, "--listen", "127.0.0.1:0"]),
    );
    expectOneLineError(result, "the disk is full");
    await expectDepositIsIntact(context, url);
  });

  test.for(["running", "killed"])("SQLite: a %s cluster exports to another disk", async (state, context) => {
    const { expect } = context;
    const { disk, url, cluster } = await startClusterWithDeposit(context);
    if (state === "killed") await cluster.killServers();
    const directory = mkdtempDisposableSync(join(tmpdir(), "shardling-test-"));
    context.onTestFinished(() => directory.remove());
    const backupPath = join(directory.path, "backup.jsonl");
    const restoredUrl = `file:${join(directory.path, "store")}`;
    const exportResult = await disk.keepFullDuring(() => runCli(["export", backupPath, "--store", url]));
    expect(exportResult).toMatchObject({ code: 0, stderr: "exported 1 entity\n" });
    expect(await runCli(["import", backupPath, "--store", restoredUrl])).toMatchObject({ code: 0 });
    await expectDepositIsIntact(context, restoredUrl);
  });
});
