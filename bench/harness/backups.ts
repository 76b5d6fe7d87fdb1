import { mkdtempSync, statSync } from "node:fs";
import { join } from "node:path";
import { durableCounter } from "../entities.ts";
import type { BenchCluster } from "./bench-cluster.ts";
import { runConcurrently } from "./load.ts";
import { runCli } from "./subprocess.ts";

/** Stores `entityCount` entities and stops `cluster`. Returns functions that export, verify and import them with the CLI. */
export async function prepareBackup(cluster: BenchCluster, entityCount: number, stateBytes: number) {
  await cluster.start();
  const client = await cluster.connect();
  await runConcurrently(entityCount, (index) =>
    client.entity(durableCounter, String(index)).fillState(stateBytes),
  );
  await cluster.stop();
  const createUnusedPath = () => join(mkdtempSync(join(cluster.directory, "backup-")), "new");
  const runBackupCommand = async (command: string, path: string, storeUrl: string) => {
    const { stderr } = await runCli(command, path, "--store", storeUrl);
    if (Number(stderr.replace(/\D/g, "")) !== entityCount)
      throw new Error(`expected ${command} to report ${entityCount} entities, but it printed: ${stderr}`);
  };
  const backupPath = createUnusedPath();
  await runBackupCommand("export", backupPath, cluster.storeUrl);
  return {
    sizeBytes: statSync(backupPath).size,
    export: () => runBackupCommand("export", createUnusedPath(), cluster.storeUrl),
    async verify() {
      const { recordCount, damage } = JSON.parse(
        (await runCli("verify", "--store", cluster.storeUrl, "--json")).stdout,
      );
      if (recordCount < entityCount || damage.length > 0)
        throw new Error(
          `expected at least ${entityCount} records and no damage, but verify found ${recordCount} and ${damage.length} errors`,
        );
    },
    import: () => runBackupCommand("import", backupPath, `file:${createUnusedPath()}`),
  };
}
