import { createTestCluster } from "shardling/testing";
import { expect, onTestFinished, test } from "vitest";
import { account, transfer } from "../../examples/bank/entities.ts";

const DAY_MS = 86_400_000;

async function setUpBank() {
  const cluster = await createTestCluster({ entities: [account, transfer], now: new Date("2030-01-15") });
  onTestFinished(cluster.close);
  return { ...cluster, getAccount: (name: string | number) => cluster.client.entity(account, String(name)) };
}

test("transfers conserve the total, and transfers to frozen accounts are refunded", async () => {
  const { getAccount, settle } = await setUpBank();
  const expectedBalances = Array.from({ length: 20 }, () => 10_000);
  const isFrozen = (index: number) => index % 5 === 0;
  await Promise.all(
    expectedBalances.flatMap((cents, index) => [
      getAccount(index).deposit(cents),
      getAccount(index).freeze(isFrozen(index)),
    ]),
  );
  await Promise.all(
    Array.from({ length: 400 }, (_, transferIndex) => {
      const [from, to, cents] = [transferIndex % 20, Math.floor(transferIndex / 20), 1 + (transferIndex % 7)];
      if (!isFrozen(to)) {
        expectedBalances[from] -= cents;
        expectedBalances[to] += cents;
      }
      return getAccount(from).transfer({ to: String(to), cents });
    }),
  );
  await settle();
  expect(await Promise.all(expectedBalances.map((_, index) => getAccount(index).balance()))).toEqual(
    expectedBalances,
  );
});

test("the transfer transaction changes both balances or neither", async () => {
  const { client, getAccount } = await setUpBank();
  const sendTransfer = (to: string, cents: number) =>
    client.runTransaction(transfer, { from: "alice", to, cents });
  await Promise.all([getAccount("alice").deposit(100), getAccount("carol").freeze(true)]);
  expect(await sendTransfer("bob", 30)).toBe(70);
  await sendTransfer("alice", 70);
  await expect(sendTransfer("bob", 71)).rejects.toMatchObject({ cause: { name: "InsufficientFunds" } });
  await expect(sendTransfer("carol", 1)).rejects.toMatchObject({ cause: { name: "AccountFrozen" } });
  const balances = await Promise.all(["alice", "bob", "carol"].map((name) => getAccount(name).balance()));
  expect(balances).toEqual([70, 30, 0]);
});

test("an invalid amount, rate or target changes nothing", async () => {
  const { getAccount, advance } = await setUpBank();
  const alice = getAccount("alice");
  await alice.deposit(100);
  await expect(alice.transfer({ to: "bob", cents: 101 })).rejects.toMatchObject({
    cause: { name: "InsufficientFunds", balance: 100 },
  });
  await expect(alice.transfer({ to: "", cents: 1 })).rejects.toThrow("id is empty");
  await expect(alice.withdraw(-1)).rejects.toThrow("positive number");
  await expect(alice.earnInterest(NaN)).rejects.toThrow("basis points");
  await advance(40 * DAY_MS);
  expect([await alice.balance(), await getAccount("bob").balance()]).toEqual([100, 0]);
});

test("interest is added on day 1 of each month", async () => {
  const { getAccount, advance } = await setUpBank();
  await getAccount("alice").deposit(1_000_000);
  await getAccount("alice").earnInterest(100);
  await advance(16 * DAY_MS);
  expect(await getAccount("alice").balance()).toBe(1_000_000);
  await advance(62 * DAY_MS);
  expect(await getAccount("alice").balance()).toBe(1_030_301);
});
