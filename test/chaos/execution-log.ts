/**
 * The side effects of the chaos run's steps and tasks: 1 line per execution, in a file outside the cluster that
 * every node appends to.
 */
import { appendFileSync, readFileSync } from "node:fs";

/** It has the path of the file. The nodes inherit it. */
export const EXECUTION_LOG_VARIABLE = "CHAOS_EXECUTION_LOG";

export interface Execution {
  runId: string;
  /** The name of the step or task. */
  name: string;
  idempotencyKey: string;
  /** What this execution returns, unless it fails. No other execution has it. */
  nonce: string;
  /** Wall-clock time, which all processes of the run share. */
  at: number;
  /** The invocation of the workflow's `run` that executed the step. A task has none. */
  replay?: { id: string; startedAt: number };
  /** The results of earlier steps that `run` had received, and which therefore were recorded. */
  receivedNonces: Record<string, string>;
}

export function logExecution(execution: Execution): void {
  appendFileSync(process.env[EXECUTION_LOG_VARIABLE]!, `${JSON.stringify(execution)}\n`);
}

/** Omits a line that is still being written. */
export function readExecutions(): Execution[] {
  return readFileSync(process.env[EXECUTION_LOG_VARIABLE]!, "utf8")
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line) as Execution);
}

/**
 * Checks the executions of 1 run, in log order. A step may execute again until its result is recorded. A node that was
 * suspended just before it executed a step may even do so later, so only a replay that must know the result is at fault.
 */
export function findExecutionViolations(executions: Execution[]): string[] {
  const violations: string[] = [];
  const keysByName = new Map<string, string>();
  const noncesByName = new Map<string, string>();
  for (const [index, { runId, name, idempotencyKey, replay, receivedNonces }] of executions.entries()) {
    if (keysByName.getOrInsert(name, idempotencyKey) !== idempotencyKey)
      violations.push(`${runId}: the idempotency key of ${name} changed to ${idempotencyKey}`);
    for (const [stepName, nonce] of Object.entries(receivedNonces)) {
      if (noncesByName.getOrInsert(stepName, nonce) !== nonce)
        violations.push(`${runId}: the recorded result of ${stepName} changed to ${nonce}`);
    }
    const isRecorded = (earlier: Execution) =>
      name in earlier.receivedNonces && (earlier.replay?.id === replay!.id || earlier.at < replay!.startedAt);
    if (replay && executions.slice(0, index).some(isRecorded))
      violations.push(`${runId}: ${name} was executed after its result had been recorded`);
  }
  return violations;
}
