import { DEFAULT_CONCURRENCY } from "../../harness/load.ts";
import type { WorkflowEngine } from "../../workflows/engine.ts";

export interface WorkflowWorkload {
  stepCount: number;
  concurrency: number;
  /** Shardling's target, as a multiple of the best peer's speed. With a `concurrency` of 1, speed is 1 / p50. */
  minRatio: number;
}

export const WORKFLOW_WORKLOADS: WorkflowWorkload[] = [
  { stepCount: 3, concurrency: DEFAULT_CONCURRENCY, minRatio: 4 },
  { stepCount: 9, concurrency: DEFAULT_CONCURRENCY, minRatio: 4 },
  { stepCount: 3, concurrency: 1, minRatio: 1 },
];

export interface WorkflowSetup {
  name: string;
  isPeer: boolean;
  /** See `Setup`. */
  needsNetworkIsolation?: boolean;
  start(directory: string): Promise<WorkflowEngine>;
}

const importShardling = () => import("../shardling/start.ts");
const importEffect = () => import("../effect/workflows.ts");

export const WORKFLOW_SETUPS: WorkflowSetup[] = [
  {
    name: "Shardling, embedded",
    isPeer: false,
    start: async (directory) => (await importShardling()).startWorkflows(directory),
  },
  {
    name: "Shardling, PostgreSQL",
    isPeer: false,
    start: async (directory) => (await importShardling()).startWorkflowsOnPostgres(directory),
  },
  {
    name: "Restate",
    isPeer: true,
    needsNetworkIsolation: true,
    start: async (directory) => (await import("../restate/start.ts")).startRestateWorkflows(directory),
  },
  {
    name: "DBOS",
    isPeer: true,
    start: async () => (await import("../dbos/workflows.ts")).startDbosWorkflows(),
  },
  {
    name: "Effect, SQLite",
    isPeer: true,
    start: async (directory) => (await importEffect()).startEffectWorkflowsOnSqlite(directory),
  },
  {
    name: "Effect, PostgreSQL",
    isPeer: true,
    start: async () => (await importEffect()).startEffectWorkflowsOnPostgres(),
  },
];

export const formatWorkflowLabel = ({ name }: WorkflowSetup) => `workflows: ${name}`;
