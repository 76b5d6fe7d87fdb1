import { execFile } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { checkStateStore } from "../../../cluster/store-pairing.ts";
import { CLI } from "../../../examples/local-cluster.ts";
import { KEYED_DEPOSITS, wallet } from "../../fixtures/data/entities.ts";
import { openTestStore } from "../../store/test-store.ts";
import { expectOneLineError, runCli } from "../../support/cli.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { isNatsAvailable } from "../../support/nats.ts";
import { isPostgresAvailable } from "../../support/postgres.ts";
import { createTempDirectory, runNodeJs } from "../../support/subprocess.ts";
import {
  exportToText,
  createEmptyStore,
  importFromText,
  readRecords,
  SAMPLE_BACKUP,
  createStores,
} from "../../support/backups.ts";

test("state moves to another store by export, adopt and import, and the backup file has mode 0600", async () => {
  const [source, target] = [await createEmptyStore(), await createEmptyStore()];
  await importFromText(source.stores, SAMPLE_BACKUP);
  const backupPath = join(createTempDirectory(), "backup");
  const storeFlags = ["--store", source.url, "--state-store", target.url];
  expect(await runCli(["export", backupPath, "--store", source.url])).toMatchObject({ code: 0, stdout: "" });
  expect(statSync(backupPath).mode & 0o777).toBe(0o600);
  expectOneLineError(await runCli(["export", backupPath, "--store", source.url]), "exists");
  expect((await runCli(["adopt", ...storeFlags])).stdout).toContain("which has no entities");
  expect((await runCli(["import", backupPath, ...storeFlags])).stderr).toMatch(/^imported \d+ entities\n$/);
  expect(await readRecords(await exportToText(createStores(source.store, target.store)))).toEqual(
    await readRecords(SAMPLE_BACKUP),
  );
  await expect(checkStateStore(source.stores)).rejects.toThrow("another store");
});

test("a backup passes through a pipe, from one cluster to another", async () => {
  const { url, stores } = await createEmptyStore();
  await importFromText(stores, SAMPLE_BACKUP);
  const pipeline = '"$0" "$1" export --store "$2" | "$0" "$1" import --store "$2" --cluster copy';
  await promisify(execFile)("sh", ["-c", pipeline, process.execPath, CLI, url]);
  const copy = createStores(await openTestStore(url, { cluster: "copy" }));
  expect(await readRecords(await exportToText(copy))).toEqual(await readRecords(SAMPLE_BACKUP));
});

test("a truncated backup or an incorrect store changes nothing", async () => {
  const { url, stores } = await createEmptyStore();
  await importFromText(stores, SAMPLE_BACKUP);
  const directory = createTempDirectory({ truncated: SAMPLE_BACKUP.slice(0, -80) });
  const [truncatedFile, pipedInput, unknownCluster, missingStore] = await Promise.all([
    runCli(["import", join(directory, "truncated"), "--replace", "--store", url]),
    runCli(["import", "--replace", "--store", url]),
    runCli(["export", join(directory, "new"), "--store", url, "--cluster", "typo"]),
    runCli(["export", join(directory, "new"), "--store", `file:${directory}/typo`]),
  ]);
  expectOneLineError(truncatedFile, "truncated");
  expectOneLineError(pipedInput, "--replace requires a regular file");
  expectOneLineError(unknownCluster, "no node has run on this store");
  expectOneLineError(missingStore, "no node has run on this store");
  expect(readdirSync(directory)).toEqual(["truncated"]);
  expect(await readRecords(await exportToText(stores))).toEqual(await readRecords(SAMPLE_BACKUP));
});

test.runIf(isNatsAvailable && isPostgresAvailable)(
  "entities move from the embedded store to NATS to PostgreSQL, and their timers fire",
  { timeout: 160_000 },
  async () => {
    const { code, stdout, stderr } = await runNodeJs(["bench/backup-check.ts", "--entities", "200"], {
      timeout: 150_000,
      killSignal: "SIGTERM",
    });
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    expect(stdout).toContain("200 entities arrived identical");
  },
);

test("adopt recovers the entities of a store whose shard table and pairing records are damaged", async () => {
  const [damaged, replacement] = [await createEmptyStore(), await createEmptyStore()];
  await importFromText(damaged.stores, SAMPLE_BACKUP);
  for (const key of ["cluster/table", "cluster/state-store", "state/cluster"])
    await damaged.store.adapter.put(key, "damaged", (await damaged.store.get(key))!.revision);
  expectOneLineError(await runCli(["router", "--store", damaged.url]), '"cluster/state-store" is damaged');

  expect((await runCli(["adopt", "--store", replacement.url, "--state-store", damaged.url])).code).toBe(0);
  const cluster = await startCluster({
    entities: [wallet],
    storeUrl: replacement.url,
    routerCount: 0,
    nodeOptions: { stateStore: damaged.url },
  });
  await cluster.addRouter({ stateStore: damaged.url });
  expect(await (await cluster.connect()).entity(wallet, "keyed").state()).toMatchObject({
    balance: KEYED_DEPOSITS,
  });
});
