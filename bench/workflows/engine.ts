import type { Configuration } from "../harness/configurations.ts";

export interface PipelineInput {
  seed: number;
  stepCount: number;
}

/** The body of every step. The result of a run depends on each of its steps, and on their order. */
export const computeStep = (value: number, index: number) => (value * 31 + index + 1) % 1_000_000_007;

/** Hosts the pipeline workflow, which passes `seed` through `stepCount` sequential, recorded steps. */
export interface WorkflowEngine {
  /** Starts the run `id`, and resolves with its result when that is on disk. */
  runPipeline(id: string, input: PipelineInput): Promise<number>;
  /** Each workload is measured with the fastest of these. */
  configurations?: Configuration[];
}
