import { BenchCluster } from "../harness/bench-cluster.ts";
import { runClosedLoop } from "../harness/closed-loop.ts";
import { getRandomIndex } from "../harness/keys.ts";
import { DEFAULT_CONCURRENCY, measureSeconds, runConcurrently, waitUntil } from "../harness/load.ts";
import { formatInteger, type Measurement } from "../harness/report.ts";
import { account, MODULE_PATH, nodeProbe } from "./entities.ts";

const ACCOUNT_COUNT = 1000;
const INITIAL_CENTS = 1_000_000_000;

/** The throughput includes the time until the last credit is applied. Every balance is verified. */
export async function measureTransfers(seconds: number): Promise<Measurement[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start();
  const client = await cluster.connect();
  const getAccount = (index: number) => client.entity(account, `a${index}`);
  const expectedBalances = Array.from({ length: ACCOUNT_COUNT }, () => INITIAL_CENTS);
  await runConcurrently(ACCOUNT_COUNT, (index) => getAccount(index).deposit(INITIAL_CENTS));
  let transferCount = 0;
  const sendTransfer = () => {
    const sourceIndex = transferCount++ % ACCOUNT_COUNT;
    const targetIndex = getRandomIndex(ACCOUNT_COUNT);
    expectedBalances[sourceIndex]!--;
    expectedBalances[targetIndex]!++;
    return getAccount(sourceIndex).transfer({ to: `a${targetIndex}`, cents: 1 });
  };
  const probe = client.entity(nodeProbe, "probe");
  const initialStats = await probe.getStats();
  const { p50Ms, p99Ms } = await runClosedLoop(sendTransfer, DEFAULT_CONCURRENCY, seconds);
  const drainSeconds = await measureSeconds(() =>
    waitUntil("every balance is correct", async () => {
      const balances = await Promise.all(expectedBalances.map((_, index) => getAccount(index).balance()));
      return balances.every((cents, index) => cents === expectedBalances[index]);
    }),
  );
  const cpuMs = (await probe.getStats()).cpuMs - initialStats.cpuMs;
  return [
    {
      name: `Transfers among ${formatInteger(ACCOUNT_COUNT)} accounts on 1 node`,
      value: `${formatInteger(transferCount / (seconds + drainSeconds))}/s`,
    },
    { name: "Node CPU per transfer", value: `${formatInteger((1000 * cpuMs) / transferCount)} µs` },
    {
      name: "Until the debit is committed: p50 / p99",
      value: `${formatInteger(p50Ms)} / ${formatInteger(p99Ms)} ms`,
    },
    { name: "From the last debit until every balance is correct", value: `${drainSeconds.toFixed(1)} s` },
  ];
}
