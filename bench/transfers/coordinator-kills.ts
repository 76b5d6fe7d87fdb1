/** Kills the node that coordinates transactions while other nodes' accounts take part in them. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "shardling/client";
import { callAdmin } from "../../cli/admin-client.ts";
import { sumBy } from "../../core/collections/sum.ts";
import { account, transfer } from "../../examples/bank/entities.ts";
import type { ProcessCluster } from "../../test/harness/process-cluster.ts";
import { getRandomIndex } from "../harness/keys.ts";
import { startClosedLoop } from "../harness/load.ts";
import { INITIAL_CENTS } from "./bank.ts";

const PARTICIPANT_COUNT = 24;
const CONCURRENCY = 64;
const MIN_LOAD_DURATION_MS = 2000;

/**
 * Returns the times from the kill until every participant has answered a query and a command. Throws if the total is
 * wrong afterwards.
 */
export async function measureCoordinatorKill(cluster: ProcessCluster, client: Client, run: number) {
  const ids = Array.from({ length: PARTICIPANT_COUNT }, (_, index) => `participant-${run}-${index}`);
  const getAccount = (id: string) => client.entity(account, id);
  const getRandomId = () => ids[getRandomIndex(ids.length)]!;
  const router = cluster.routers[0]!.address;
  const findOwner = async (id: string) => (await callAdmin(router, "locate", { type: "account", id })).node;
  let errorCount = 0;
  await cluster.waitUntilStable();
  await Promise.all(ids.map((id) => getAccount(id).deposit(INITIAL_CENTS)));
  const stopLoad = startClosedLoop(
    () =>
      client
        .runTransaction(transfer, { from: getRandomId(), to: getRandomId(), cents: 1 })
        .catch(() => errorCount++),
    CONCURRENCY,
  );
  await sleep(MIN_LOAD_DURATION_MS * (1 + Math.random()));

  const owners = await Promise.all(ids.map(findOwner));
  // All transactions of 1 client go to 1 system entity, whose node coordinates them.
  const { entities } = await callAdmin(router, "hotspots", { limit: 1000 });
  const partition = entities.find(({ type }) => type === "shardling.transaction")!;
  const coordinator = cluster.nodes.find(({ name }) => name === partition.node)!;
  const killedAtMs = performance.now();
  await coordinator.kill();
  const recoveryTimesMs = await Promise.all(
    ids.map(async (id) => {
      await Promise.all([getAccount(id).balance(), getAccount(id).freeze(false)]);
      return performance.now() - killedAtMs;
    }),
  );

  await stopLoad();
  const total = sumBy(await Promise.all(ids.map((id) => getAccount(id).balance())), (cents) => cents);
  assert.equal(total, ids.length * INITIAL_CENTS, `the total is ${total} after the kill`);
  await coordinator.start();
  return {
    allParticipantsMs: Math.max(...recoveryTimesMs),
    remoteParticipantsMs: Math.max(
      0,
      ...recoveryTimesMs.filter((_, index) => owners[index] !== coordinator.name),
    ),
    errorCount,
  };
}
