/** Measures workflows on 1 setup. This process is its load generator and the parent of its servers. */
import assert from "node:assert/strict";
import { runClosedLoop } from "../../harness/closed-loop.ts";
import { beginTrial, measureWorkload, type WorkloadResult } from "../../harness/trial-process.ts";
import { computeStep } from "../../workflows/engine.ts";
import { formatWorkflowLabel, WORKFLOW_SETUPS, WORKFLOW_WORKLOADS } from "./setups.ts";

const trial = beginTrial<WorkloadResult[]>();
const { label, directory, watchdog } = trial;
const engine = await WORKFLOW_SETUPS.find((setup) => formatWorkflowLabel(setup) === label)!.start(directory);
let nextSeed = 0;

async function runAndCheckPipeline(stepCount: number): Promise<void> {
  const seed = nextSeed++;
  const result = await engine.runPipeline(`run-${seed}`, { seed, stepCount });
  let expected = seed;
  for (let index = 0; index < stepCount; index++) expected = computeStep(expected, index);
  if (result !== expected) assert.fail(`${label}: run-${seed} returned ${result}, expected ${expected}`);
}

const results: WorkloadResult[] = [];
for (const { stepCount, concurrency } of WORKFLOW_WORKLOADS) {
  const runWorkload = (durationSeconds: number) => {
    watchdog.refresh();
    return runClosedLoop(() => runAndCheckPipeline(stepCount), concurrency, durationSeconds);
  };
  results.push(await measureWorkload(runWorkload, trial, engine.configurations));
}
trial.endTrial(results);
