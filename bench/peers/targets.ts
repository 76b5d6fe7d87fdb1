import { formatRatio, formatValue, printHeader, printRow } from "../harness/report.ts";
import { getMedianValue, type SetupResult } from "./results.ts";
import {
  formatSetupName,
  getWorkloads,
  type Setup,
  SETUPS,
  SHARDLING_SETUPS,
  type Workload,
} from "./setups.ts";

/** `setup` must beat the best peer of `peerKind` that has the same `state`, by more than `minRatio`. */
type Target = [name: string, setup: Setup, workload: Workload, peerKind: Setup["kind"], minRatio: number];

const { volatile, direct, embedded, embeddedDirect, postgres, nats } = SHARDLING_SETUPS;
const TARGETS: Target[] = [
  ["volatile calls/s", volatile, "uniform", "entities", 8],
  ["volatile calls/s, direct", direct, "uniform", "rpc", 2.5],
  ["durable calls/s, embedded", embedded, "uniform", "entities", 6],
  ["durable calls/s, PostgreSQL", postgres, "uniform", "entities", 6],
  ["durable calls/s, 3 NATS replicas", nats, "uniform", "entities", 3],
  ["durable calls/s, 1 key", embedded, "hotKey", "entities", 12],
  ["volatile p50 ms", volatile, "sequential", "entities", 1],
  ["durable p50 ms", embedded, "sequential", "entities", 1],
  ["durable p50 ms, direct", embeddedDirect, "sequential", "entities", 1],
];

function formatTargetRow(
  [name, ownSetup, workload, peerKind, minRatio]: Target,
  results: SetupResult[],
): string[] {
  const peerSetups = SETUPS.filter(
    (setup) =>
      setup.kind === peerKind && setup.state === ownSetup.state && getWorkloads(setup).includes(workload),
  );
  const [ownResult, ...peerResults] = [ownSetup, ...peerSetups].map((setup) =>
    results.find((result) => result.setup === setup),
  );
  // A peer without a result might have been the best.
  if (!ownResult || !peerResults.every((result) => result !== undefined))
    return [name, "", "", "", `${minRatio} ×`, "not run"];
  const getSpeed = (result: SetupResult) =>
    workload === "sequential" ? 1 / getMedianValue(result, workload) : getMedianValue(result, workload);
  const bestPeerResult = peerResults.sort((a, b) => getSpeed(b) - getSpeed(a))[0]!;
  const ratio = getSpeed(ownResult) / getSpeed(bestPeerResult);
  return [
    name,
    formatValue(getMedianValue(ownResult, workload)),
    `${formatValue(getMedianValue(bestPeerResult, workload))} (${formatSetupName(bestPeerResult.setup)})`,
    formatRatio(ratio),
    `${minRatio} ×`,
    ratio > minRatio ? "met" : "missed",
  ];
}

export function printTargets(results: SetupResult[]): void {
  printHeader("Workload", "Shardling", "Best peer", "Ratio", "Target", "Result");
  for (const target of TARGETS) printRow(...formatTargetRow(target, results));
}
