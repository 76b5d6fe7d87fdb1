import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { BenchCluster } from "../harness/bench-cluster.ts";
import type { Checkout } from "../harness/checkout.ts";
import { measureSeconds } from "../harness/load.ts";
import { formatMedianAndRange, formatValue, printHeader, printRow } from "../harness/report.ts";
import { computeMedian } from "../harness/statistics.ts";
import { runNodeJs } from "../harness/subprocess.ts";
import type { Entities } from "./workloads.ts";

/** The first is the baseline. */
const SOURCES_BY_TITLE = {
  "Node.js alone": "",
  '`import "shardling/client"`': 'import "shardling/client";',
  "import, connect and 1 call": `
    import { connect } from "shardling/client";
    const client = await connect({ routers: [process.argv[2]] });
    await client.entity("durable", "one").add(1);
    await client.close();`,
};

/** Prints the time from start to exit of each program, in the project of each of 2 `checkouts`. */
export async function compareStartUp(checkouts: Checkout<Entities>[], processCount: number): Promise<void> {
  await using resources = new AsyncDisposableStack();
  const programsBySide = [];
  for (const checkout of checkouts) {
    const [router] = await resources.use(new BenchCluster(checkout.modulePath, { build: checkout })).start();
    programsBySide.push(
      Object.values(SOURCES_BY_TITLE).map((source, index) => {
        const path = join(dirname(checkout.modulePath), `program-${index}.js`);
        writeFileSync(path, source);
        return { run: () => runNodeJs(path, router!), durationsMs: [] as number[] };
      }),
    );
  }
  const programs = programsBySide.flat();
  // Round 0 fills the page cache and activates the entity.
  for (let round = 0; round <= processCount; round++) {
    for (const { run, durationsMs } of round % 2 === 0 ? programs : programs.toReversed()) {
      const seconds = await measureSeconds(run);
      if (round > 0) durationsMs.push(1000 * seconds);
    }
  }
  const baselineMs = computeMedian(programsBySide.flatMap(([baseline]) => baseline!.durationsMs));
  const formatTimeRatio = ([ownMs, otherMs]: number[]) => formatValue(ownMs! / otherMs!);
  printHeader(
    `Program, ${processCount} processes`,
    "ms",
    "Other",
    "Ratio of times",
    "Minus Node.js alone",
    "Other",
    "Ratio of times",
  );
  for (const [index, title] of Object.keys(SOURCES_BY_TITLE).entries()) {
    const durationsBySide = programsBySide.map((side) => side[index]!.durationsMs);
    const mediansMs = durationsBySide.map(computeMedian);
    const netMs = mediansMs.map((medianMs) => medianMs - baselineMs);
    printRow(
      title,
      ...durationsBySide.map(formatMedianAndRange),
      formatTimeRatio(mediansMs),
      ...(index === 0 ? ["", "", ""] : [...netMs.map(formatValue), formatTimeRatio(netMs)]),
    );
  }
}
