/**
 * Runs in a container, and reaches the routers by their service's name. It deposits and transfers until its standard
 * input ends, and prints a `TrafficReport` twice a second. The last one has the balances that its calls imply.
 */
import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "shardling/client";

const ACCOUNT_COUNT = 200;
const CALLER_COUNT = 16;
const CALL_INTERVAL_MS = 50;
const INITIAL_BALANCE = 1_000_000;

export interface TrafficReport {
  callCount: number;
  errors: string[];
  expectedBalances?: number[];
}

const client = await connect({
  routers: ["router:7400"],
  token: process.argv[2],
  insecure: true,
  connectTimeoutMs: 30_000,
});
const getAccount = (index: number): any => client.entity("account", `account-${index}`);
const expectedBalances: number[] = await Promise.all(
  Array.from({ length: ACCOUNT_COUNT }, (_, index) => getAccount(index).deposit(INITIAL_BALANCE)),
);
const report: TrafficReport = { callCount: 0, errors: [] };

async function sendRandomCall(): Promise<void> {
  const [from, to, cents] = [randomInt(ACCOUNT_COUNT), randomInt(ACCOUNT_COUNT), randomInt(1, 100)];
  if (randomInt(2) === 0) await getAccount(to).deposit(cents);
  else {
    await getAccount(from).transfer({ to: `account-${to}`, cents });
    expectedBalances[from] -= cents;
  }
  expectedBalances[to] += cents;
  report.callCount++;
}

process.stdin.resume();
const reportTimer = setInterval(() => console.log(JSON.stringify(report)), 500);
await Promise.all(
  Array.from({ length: CALLER_COUNT }, async () => {
    while (!process.stdin.readableEnded) {
      await sendRandomCall().catch((error: unknown) => report.errors.push(String(error)));
      await sleep(CALL_INTERVAL_MS);
    }
  }),
);
clearInterval(reportTimer);
console.log(JSON.stringify({ ...report, expectedBalances }));
await client.close();
