/** The `--store` flag of the chaos run and the failover benchmark. */
import { Option } from "commander";
import type { StoreKind } from "../harness/process-cluster.ts";
import { provisionNats } from "../support/nats-binary.ts";

export const createStoreOption = (...extraKinds: StoreKind[]) =>
  new Option("--store <kind>", "the store to run against")
    .choices(["nats", "embedded", "both", ...extraKinds])
    .default("both");

/**
 * Runs `task` on each selected store, then exits with code 1 unless every run returned true.
 * Exit handlers kill the remaining child processes.
 */
export async function runOnEachStore(
  selection: StoreKind | "both",
  task: (store: StoreKind) => Promise<boolean>,
): Promise<never> {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(1));
  if (selection === "nats" || selection === "both") provisionNats();
  let hasFailed = false;
  for (const store of selection === "both" ? (["embedded", "nats"] as const) : [selection]) {
    if (!(await task(store))) hasFailed = true;
  }
  process.exit(hasFailed ? 1 : 0);
}
