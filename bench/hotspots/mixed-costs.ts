/**
 * Every entity gets the same call rate, but the handlers of those that start on node-1 compute for 10 times as long. The
 * others await a timer instead, which is no load. Busy time comes from the replies, independently of the cluster's reports.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { callAdmin } from "../../cli/admin-client.ts";
import { BenchCluster } from "../harness/bench-cluster.ts";
import { getRandomIndex } from "../harness/keys.ts";
import { runOpenLoop, sampleExponential } from "../harness/load.ts";
import { formatInteger, type Measurement } from "../harness/report.ts";
import { burnCpu, MODULE_PATH, report } from "./entities.ts";
import { findIdsOnNode } from "./find-ids.ts";

const NODE_NAMES = ["node-1", "node-2", "node-3"];
const ENTITIES_PER_NODE = 100;
const CALLS_PER_SECOND = 600;
const CHEAP_CALL = { cpuMs: 0.2, awaitMs: 10 };
const EXPENSIVE_CALL = { cpuMs: 2, awaitMs: 0 };
const DEADLINE_SECONDS = 30;
/** The period after the deadline, and the one before the first move, over which busy time is measured. */
const WINDOW_SECONDS = { before: 3, after: 15 };
const MAX_RATIO_TO_MEAN = 1.1;

function measureIterationsPerMs(): number {
  const iterationCount = 5_000_000;
  const durationsMs = Array.from({ length: 10 }, () => {
    const startedAt = performance.now();
    burnCpu(iterationCount);
    return performance.now() - startedAt;
  });
  return iterationCount / Math.min(...durationsMs);
}

/** The best possible busy time of the busiest node is the mean, since the entities are many and small. */
function summarizeBusyTime(start: Map<number, number>, end: Map<number, number>, seconds: number) {
  const fractions = Array.from(
    end,
    ([pid, busyMs]) => (busyMs - (start.get(pid) ?? busyMs)) / (1000 * seconds),
  );
  const ratio =
    (Math.max(...fractions) * fractions.length) / fractions.reduce((sum, fraction) => sum + fraction);
  const percentages = fractions.map((fraction) => `${(100 * fraction).toFixed(1)}%`).join(", ");
  return {
    value: `${percentages}; ${ratio.toFixed(3)}x the mean`,
    target: { text: `${MAX_RATIO_TO_MEAN}x`, isMet: ratio <= MAX_RATIO_TO_MEAN },
  };
}

export async function measureMixedCosts(steadySeconds: number): Promise<Measurement[]> {
  const iterationsPerMs = measureIterationsPerMs();
  await using cluster = new BenchCluster(MODULE_PATH);
  const [router] = (await cluster.start({ nodeCount: NODE_NAMES.length })) as [string];
  const client = await cluster.connect();
  const calls: { id: string; iterationCount: number; awaitMs: number }[] = [];
  for (const name of NODE_NAMES) {
    const { cpuMs, awaitMs } = name === "node-1" ? EXPENSIVE_CALL : CHEAP_CALL;
    for (const id of await findIdsOnNode(router, report.name, name, ENTITIES_PER_NODE))
      calls.push({ id, iterationCount: Math.round(cpuMs * iterationsPerMs), awaitMs });
  }

  const busyMsByPid = new Map<number, number>();
  const pendingCalls = new Set<Promise<unknown>>();
  const errorCodes: string[] = [];
  let callCount = 0;
  const startCall = () => {
    const { id, ...input } = calls[getRandomIndex(calls.length)]!;
    callCount++;
    const pendingCall = client
      .entity(report, id)
      .render(input)
      .then(
        ({ pid, busyMs }) => busyMsByPid.set(pid, busyMs),
        (error: { code: string }) => errorCodes.push(error.code),
      )
      .finally(() => pendingCalls.delete(pendingCall));
    pendingCalls.add(pendingCall);
  };
  const startedAt = Date.now();
  const totalSeconds = DEADLINE_SECONDS + Math.max(steadySeconds, WINDOW_SECONDS.after);
  const readBusyMsAt = (seconds: number) => sleep(1000 * seconds).then(() => new Map(busyMsByPid));
  const measureWindow = async (startSeconds: number, seconds: number) =>
    summarizeBusyTime(
      ...(await Promise.all([readBusyMsAt(startSeconds), readBusyMsAt(startSeconds + seconds)])),
      seconds,
    );
  const [before, after, overall] = await Promise.all([
    measureWindow(1, WINDOW_SECONDS.before),
    measureWindow(DEADLINE_SECONDS, WINDOW_SECONDS.after),
    measureWindow(DEADLINE_SECONDS, totalSeconds - DEADLINE_SECONDS),
    runOpenLoop(CALLS_PER_SECOND, totalSeconds, startCall, sampleExponential),
  ]);
  await Promise.all(pendingCalls);

  const rounds = (await callAdmin(router, "history", { limit: 1000 })).entries
    .filter(({ causes, moves }) => causes[0]?.kind === "load" && moves > 0)
    .map(({ at, moves }) => ({ seconds: (Date.parse(at) - startedAt) / 1000, moves }));
  const lateRoundCount = rounds.filter(({ seconds }) => seconds > DEADLINE_SECONDS).length;
  return [
    { name: "mixed costs: busy time before", value: before.value },
    {
      name: "moves",
      value: rounds.map(({ seconds, moves }) => `${moves} at ${seconds.toFixed(1)} s`).join(", "),
    },
    { name: `busy time from ${DEADLINE_SECONDS} s, for ${WINDOW_SECONDS.after} s`, ...after },
    { name: `busy time from ${DEADLINE_SECONDS} s to ${totalSeconds} s`, ...overall },
    {
      name: `rounds with moves after ${DEADLINE_SECONDS} s`,
      value: String(lateRoundCount),
      target: { text: "0", isMet: lateRoundCount === 0 },
    },
    {
      name: `failed calls, of ${formatInteger(callCount)}`,
      value: [errorCodes.length, ...new Set(errorCodes)].join(" "),
      target: { text: "0", isMet: errorCodes.length === 0 },
    },
  ];
}
