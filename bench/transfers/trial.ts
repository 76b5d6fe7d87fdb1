/** Measures transfers on 1 setup. This process is its load generator and the parent of its servers. */
import assert from "node:assert/strict";
import { sumBy } from "../../core/collections/sum.ts";
import { runClosedLoop } from "../harness/closed-loop.ts";
import { sampleZipfRanks } from "../harness/keys.ts";
import { DEFAULT_CONCURRENCY } from "../harness/load.ts";
import { beginTrial, measureWorkload, type WorkloadResult } from "../harness/trial-process.ts";
import { ACCOUNT_COUNT, INITIAL_CENTS } from "./bank.ts";
import { formatTransferLabel, TRANSFER_SETUPS, TRANSFER_WORKLOADS, type TransferWorkload } from "./setups.ts";

const trial = beginTrial<WorkloadResult[]>();
const { label, directory, watchdog } = trial;
const bank = await TRANSFER_SETUPS.find((setup) => formatTransferLabel(setup) === label)!.start(directory);
const expectedBalances = Array.from({ length: ACCOUNT_COUNT }, () => INITIAL_CENTS);

/** Returns a function that runs `workload` for a number of seconds. */
async function createRunner(workload: TransferWorkload) {
  const hotPair = workload === "hot pair" ? await bank.prepareHotPair() : [];
  // Consecutive transfers between the hot pair have opposite directions.
  const accounts =
    workload === "hot pair"
      ? [...hotPair, ...hotPair.toReversed()]
      : sampleZipfRanks(ACCOUNT_COUNT, workload);
  let nextIndex = 0;
  const getNextAccount = () => accounts[nextIndex++ % accounts.length]!;
  function sendTransfer() {
    const from = getNextAccount();
    let to = getNextAccount();
    while (to === from) to = getNextAccount();
    const cents = 1 + (nextIndex % 97);
    expectedBalances[from]! -= cents;
    expectedBalances[to]! += cents;
    return bank.transfer(from, to, cents);
  }
  return (durationSeconds: number) => {
    watchdog.refresh();
    return runClosedLoop(sendTransfer, DEFAULT_CONCURRENCY, durationSeconds);
  };
}

async function checkBalances(): Promise<void> {
  const balances = await bank.readBalances();
  const total = sumBy(balances, (cents) => cents);
  assert.equal(total, ACCOUNT_COUNT * INITIAL_CENTS, `${label}: the total is ${total}`);
  for (const [index, cents] of expectedBalances.entries())
    assert.equal(
      balances[index],
      cents,
      `${label}: account ${index} has ${balances[index]}, expected ${cents}`,
    );
}

const results: WorkloadResult[] = [];
for (const workload of TRANSFER_WORKLOADS) {
  results.push(await measureWorkload(await createRunner(workload), trial, bank.configurations));
  await checkBalances();
}
trial.endTrial(results);
