/** The migration of a directory that release 0.1 wrote. */
import { fork } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { open } from "lmdb";
import { expect, onTestFinished, test } from "vitest";
import { type Log, silentLog } from "../../../../core/runtime.ts";
import { openStore } from "../../../../store/open-store.ts";
import { ALL_KEYS, listAll } from "../../../../store/store.ts";
import { openTestStore } from "../../../store/test-store.ts";
import { unpackEmbeddedSample } from "../../../support/backups.ts";
import { canMountDisk, mountSmallDisk } from "../../../support/small-disk.ts";
import { REPOSITORY_ROOT } from "../../../support/subprocess.ts";
import { startStoreProcesses } from "../store-process.ts";

const LMDB_OPTIONS = {
  noSubdir: true,
  encoding: "string",
  keyEncoding: "binary",
  useVersions: true,
} as const;

function createSample(directory = unpackEmbeddedSample()) {
  const clusterDirectory = join(directory, "default");
  return { url: `file:${directory}`, clusterDirectory, dataPath: join(clusterDirectory, "data") };
}

async function readRecords(url: string): Promise<string[][]> {
  return (await listAll(await openTestStore(url), ALL_KEYS)).map(({ key, value }) => [key, value]);
}

let expectedRecords: string[][] | undefined;
const readExpectedRecords = async () => (expectedRecords ??= await readRecords(createSample().url));

async function addRecords(dataPath: string, count: number): Promise<void> {
  const database = open({ ...LMDB_OPTIONS, path: dataPath });
  database.transactionSync(() => {
    for (let index = 0; index < count; index++)
      database.putSync(Buffer.from(`added/${index}`), `["${"x".repeat(200)}"]`, 1);
  });
  await database.close();
}

test("it reports progress, deletes the LMDB files, and leaves a path that LMDB cannot open", async () => {
  const { url, clusterDirectory, dataPath } = createSample();
  const progress: Record<string, unknown>[] = [];
  const log: Log = { ...silentLog, info: (fields) => void progress.push(fields) };
  await openTestStore(url, { log });
  expect(progress.at(0)).toMatchObject({ copiedCount: 0 });
  expect(progress.at(-1)!.copiedCount).toBe(progress.at(0)!.totalCount);
  expect(readdirSync(clusterDirectory).sort()).toEqual(["data", "migration.lock"]);
  expect(() => open({ ...LMDB_OPTIONS, path: dataPath })).toThrow("Is a directory");
});

test("processes that start simultaneously migrate once, and lose no write", async () => {
  const { url } = createSample();
  const children = await startStoreProcesses(url, Array(3).fill("increment-once"));
  expect(await Promise.all(children.map(({ exitCode }) => exitCode))).toEqual([0, 0, 0]);
  expect(await readRecords(url)).toEqual(
    expect.arrayContaining([["count", "3"], ...(await readExpectedRecords())]),
  );
});

test("it rejects while a 0.1 process has the directory open, and proceeds once that process has exited", async () => {
  const { url, dataPath } = createSample();
  const [oldProcess] = await startStoreProcesses(url, ["open-as-release-0.1"]);
  await expect.poll(() => oldProcess.lines, { timeout: 20_000 }).toHaveLength(1);
  const dataBefore = readFileSync(dataPath);
  await expect(openStore(url)).rejects.toThrow(new RegExp(`0\\.1 is using .*${oldProcess.lines[0]}`));
  expect(readFileSync(dataPath).equals(dataBefore)).toBe(true);
  expect(statSync(join(dataPath, "../opening")).isFile()).toBe(true);
  await oldProcess.kill();
  expect(await readRecords(url)).toEqual(await readExpectedRecords());
});

test("a kill during the copy leaves 0.1 fenced out, and the next start repeats the copy", async () => {
  const { url, clusterDirectory, dataPath } = createSample();
  await addRecords(dataPath, 50_000);
  const migration = fork(
    join(REPOSITORY_ROOT, "dist/store/format-1/lmdb-migration-process.js"),
    [clusterDirectory],
    {
      execArgv: [],
    },
  );
  await once(migration, "message");
  migration.kill("SIGKILL");
  await once(migration, "exit");
  expect(statSync(dataPath).isFile()).toBe(true);
  expect(statSync(join(clusterDirectory, "opening")).isDirectory()).toBe(true);
  expect(await readRecords(url)).toHaveLength(50_000 + (await readExpectedRecords()).length);
});

test.for([
  { name: "between the two renames", copyName: "data.migrating" },
  { name: "before the LMDB file is deleted", copyName: "data" },
])("a crash $name resumes", async ({ copyName }) => {
  const migrated = createSample();
  await (await openStore(migrated.url)).close();
  const { url, clusterDirectory, dataPath } = createSample();
  mkdirSync(join(clusterDirectory, "opening"));
  renameSync(dataPath, `${dataPath}.format-1`);
  cpSync(migrated.dataPath, join(clusterDirectory, copyName), { recursive: true });
  expect(await readRecords(url)).toEqual(await readExpectedRecords());
  expect(readdirSync(clusterDirectory).sort()).toEqual(["data", "migration.lock"]);
});

test.for([0, 0.25, 0.5])(
  "an LMDB file that is truncated to %d of its size is rejected by name and kept",
  async (fraction) => {
    const { url, dataPath } = createSample();
    const fileBytes = Math.floor((statSync(dataPath).size * fraction) / 4096) * 4096;
    truncateSync(dataPath, fileBytes);
    for (let attempt = 0; attempt < 2; attempt++)
      await expect(openStore(url)).rejects.toThrow(`${dataPath} is damaged`);
    expect(statSync(dataPath).size).toBe(fileBytes);
  },
);

test.runIf(canMountDisk)(
  "a disk with no space for the copy is reported, and the directory stays usable by 0.1",
  async () => {
    const disk = mountSmallDisk(32);
    onTestFinished(() => disk.remove());
    cpSync(unpackEmbeddedSample(), disk.directory, { recursive: true });
    const { url, clusterDirectory, dataPath } = createSample(disk.directory);
    await addRecords(dataPath, 40_000);
    await expect(openStore(url)).rejects.toThrow("the disk is full");
    expect(statSync(dataPath).isFile()).toBe(true);
    expect(readdirSync(clusterDirectory)).not.toContain("opening");
    expect(readdirSync(clusterDirectory)).not.toContain("data.migrating");
  },
);
