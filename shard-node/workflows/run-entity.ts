/** The entity type of a workflow's runs. rpc/workflow-protocol.ts has the signatures of its public methods. */
import { throwInvalidInput } from "../../core/errors.ts";
import { defineList } from "../../entity/collections.ts";
import { defineEntity } from "../../entity/define-entity.ts";
import type { EntityDefinition, Method, WorkflowDefinition } from "../../entity/definition.ts";
import { getWorkflowType } from "../../rpc/workflow-protocol.ts";
import { HandlerContext } from "../handlers/context.ts";
import type { Execution } from "../handlers/execution.ts";
import { defineQuery } from "../indexes/index-queries.ts";
import {
  cancelRun,
  deleteExpiredRun,
  handleWakeup,
  recordStepOutcome,
  retryRun,
  sendSignal,
  startRun,
} from "./run-commands.ts";
import { getOutcome, getStatus, getSteps, listRuns } from "./run-queries.ts";
import { RECORD_STEP_OUTCOME } from "./step-attempts.ts";
import { JOURNAL, REQUESTS } from "./stored-run.ts";

/** A run that has ended or is waiting leaves memory after this long. A shorter wait needs no replay. */
const IDLE_MS = 2000;
/** The journal of a run with 20 small steps needs no page. */
const FLUSH_THRESHOLD_BYTES = 4096;

function defineMethod(
  name: string,
  kind: Method["kind"],
  run: (execution: Execution, input: any) => unknown,
): Method {
  return { name, kind, schema: undefined, run: (ctx, input) => run(HandlerContext.getExecution(ctx), input) };
}

/** Only nodes call it. */
export const recordStepOutcomeMethod = defineMethod(RECORD_STEP_OUTCOME, "command", recordStepOutcome);

function defineRunEntity(workflow: WorkflowDefinition): EntityDefinition {
  const methods: Method[] = [
    { ...defineMethod("start", "command", startRun), schema: workflow.schema, source: String(workflow.run) },
    defineMethod("sendSignal", "command", sendSignal),
    defineMethod("cancel", "command", cancelRun),
    defineMethod("retry", "command", retryRun),
    { ...defineMethod("resume", "command", handleWakeup), isInternal: true },
    { ...defineMethod("expire", "command", deleteExpiredRun), isInternal: true },
    defineMethod("getStatus", "query", getStatus),
    defineMethod("getSteps", "query", getSteps),
    { ...defineMethod("getOutcome", "query", getOutcome), waitsForRunEnd: true },
    { name: "listRuns", kind: "query", schema: undefined, run: defineQuery(listRuns) },
  ];
  return {
    ...defineEntity({
      name: getWorkflowType(workflow.name),
      idleMs: IDLE_MS,
      initial: () => ({}),
      collections: { [JOURNAL]: defineList(), [REQUESTS]: defineList() },
    }),
    methods: new Map(methods.map((method) => [method.name, method])),
    flushThresholdBytes: FLUSH_THRESHOLD_BYTES,
    workflow,
  };
}

export function defineRunEntities(workflows: readonly WorkflowDefinition[]): EntityDefinition[] {
  const workflowsByName = new Map<string, WorkflowDefinition>();
  for (const workflow of workflows)
    if (workflowsByName.getOrInsert(workflow.name, workflow) !== workflow)
      throwInvalidInput(`two different workflows are named ${workflow.name}`);
  return workflowsByName.values().map(defineRunEntity).toArray();
}
