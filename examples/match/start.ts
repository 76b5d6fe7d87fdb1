/** `npm start`: a local cluster in which one match after another becomes a hot entity, to watch on the dashboard. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "shardling/client";
import { startRouter } from "shardling/router";
import { LocalCluster } from "../local-cluster.ts";
import { match, stand } from "./stadium.ts";

const MATCH_COUNT = 400;
const STAND_COUNT = 100;
const READS_PER_SECOND = 400;
const CHEERS_PER_SECOND = 240;
const RAMP_SECONDS = 12;
const TICKS_PER_SECOND = 20;
const MAX_IN_FLIGHT = 500;
const HOT_MATCH_IDS = ["cup-final", "derby", "play-off"];

// The program runs until a signal, and its data is disposable. Exit handlers kill the nodes and remove the store.
const storeDirectory = mkdtempSync(join(tmpdir(), "shardling-start-"));
process.on("exit", () => rmSync(storeDirectory, { recursive: true, force: true, maxRetries: 3 }));
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(0));

const store = `file:${storeDirectory}`;
const cluster = new LocalCluster(join(import.meta.dirname, "stadium.ts"), store);
console.log("Starting 3 nodes and a router…");
for (const name of ["node-1", "node-2", "node-3"]) await cluster.startNode(name);
const router = await startRouter({ store, name: "router-1", listen: "127.0.0.1:0", http: "127.0.0.1:0" });
const client = await connect({ routers: [router.address] });
console.log(
  `\n  Dashboard: http://${router.httpAddress}/\n\nCtrl-C stops the cluster and removes its data.\n`,
);

const getRandomIndex = (length: number) => Math.floor(Math.random() * length);
const getRandomMatch = () => client.entity(match, `league-${getRandomIndex(MATCH_COUNT)}`);
let hotMatchId = HOT_MATCH_IDS[0]!;
/** Fractions of `CHEERS_PER_SECOND`. They ramp towards `targetShares`, since a step would be reported as a herd. */
const shares = { toMatch: 0, toStands: 0 };
let targetShares = { ...shares };
let inFlightCount = 0;

/** Sends 1 tick's calls. Calls above `MAX_IN_FLIGHT` are dropped, so a slow cluster does not build up a queue. */
function sendCalls(callsPerSecond: number, sendCall: () => Promise<unknown>): void {
  const callCount = Math.floor(callsPerSecond / TICKS_PER_SECOND + Math.random());
  for (let index = 0; index < callCount && inFlightCount < MAX_IN_FLIGHT; index++) {
    inFlightCount++;
    void sendCall()
      .catch((error: Error) => console.error(`A call failed: ${error.message}`))
      .finally(() => inFlightCount--);
  }
}

setInterval(() => {
  const maxStep = 1 / (RAMP_SECONDS * TICKS_PER_SECOND);
  for (const key of ["toMatch", "toStands"] as const)
    shares[key] += Math.max(-maxStep, Math.min(maxStep, targetShares[key] - shares[key]));
  sendCalls(READS_PER_SECOND, () => getRandomMatch().score());
  sendCalls(1, () => getRandomMatch().goal(getRandomIndex(2) ? "home" : "away"));
  sendCalls(CHEERS_PER_SECOND * shares.toMatch, () => client.entity(match, hotMatchId).cheer());
  sendCalls(CHEERS_PER_SECOND * shares.toStands, () =>
    client.entity(stand, { match: hotMatchId, stand: getRandomIndex(STAND_COUNT) }).cheer(),
  );
}, 1000 / TICKS_PER_SECOND);

async function runPhase(
  durationSeconds: number,
  description: string,
  newShares = targetShares,
): Promise<void> {
  targetShares = newShares;
  console.log(`${new Date().toLocaleTimeString("en-GB")}  ${description}`);
  await sleep(1000 * durationSeconds);
}

for (let round = 0; ; round++) {
  hotMatchId = HOT_MATCH_IDS[round % HOT_MATCH_IDS.length]!;
  await client.entity(match, hotMatchId).kickOff();
  await runPhase(10, `Clients read the scores of ${MATCH_COUNT} matches. The load is even.`);
  await runPhase(
    15,
    `"${hotMatchId}" becomes hot: every cheer is a command to 1 entity. A finding appears.`,
    {
      toMatch: 1,
      toStands: 0,
    },
  );
  await runPhase(15, "Rebalancing moves other shards off its node, but no move can split an entity.");
  await runPhase(30, `The same cheers are now split among ${STAND_COUNT} stands. The finding clears.`, {
    toMatch: 0,
    toStands: 1,
  });
  await runPhase(RAMP_SECONDS, "The cheers stop.", { toMatch: 0, toStands: 0 });
}
