import type { EntityDefinition } from "../../entity/definition.ts";
import type { RunStatus } from "../../entity/workflow-status.ts";
import type { MetricDefinition } from "../../server/monitoring.ts";
import type { StepEntry } from "./stored-run.ts";

const RUN_EVENTS = ["started", "completed", "failed", "cancelled", "paused"];
const STEP_OUTCOMES = ["completed", "failed", "retrying"];

type Counts = Map<EntityDefinition, Record<string, number>>;

function incrementCount(counts: Counts, definition: EntityDefinition, name: string): void {
  const countsByName = counts.get(definition)!;
  countsByName[name] = (countsByName[name] ?? 0) + 1;
}

function collectCounts(counts: Counts, label: string, names: string[]) {
  return [...counts].flatMap(([{ workflow }, countsByName]) =>
    names.map((name) => ({
      labels: { workflow: workflow!.name, [label]: name },
      value: countsByName[name] ?? 0,
    })),
  );
}

/** One node's counters. An event is counted before its commit, so a failover can count it on 2 nodes. */
export class WorkflowMetrics {
  private readonly runCounts: Counts;
  private readonly stepCounts: Counts;

  constructor(definitions: readonly EntityDefinition[]) {
    const runTypes = definitions.filter(({ workflow }) => workflow);
    const createCounts = () => new Map(runTypes.map((definition) => [definition, {}]));
    this.runCounts = createCounts();
    this.stepCounts = createCounts();
  }

  recordRunEvent(definition: EntityDefinition, event: "started" | RunStatus): void {
    incrementCount(this.runCounts, definition, event);
  }

  recordStepEvent(definition: EntityDefinition, event: StepEntry["event"]): void {
    incrementCount(this.stepCounts, definition, event);
  }

  defineMetrics(): MetricDefinition[] {
    return [
      {
        name: "node_workflow_runs_total",
        help: "Workflow runs that have started, ended or paused.",
        type: "counter",
        collect: () => collectCounts(this.runCounts, "event", RUN_EVENTS),
      },
      {
        name: "node_workflow_steps_total",
        help: "Workflow steps that have ended, and failed attempts that are retried.",
        type: "counter",
        collect: () => collectCounts(this.stepCounts, "outcome", STEP_OUTCOMES),
      },
    ];
  }
}
