/**
 * The commands of a run. While the run is in progress its driver owns the state and the journal, so they only add a
 * request. A command that replaces the state makes the extension discard the driver.
 */
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { encodeValue } from "../../core/codec/value-codec.ts";
import { throwInvalidInput } from "../../core/errors.ts";
import { formatSchemaIssues } from "../../core/schema-issues.ts";
import { escapeUnprintable, quote } from "../../core/text.ts";
import { checkKnownOptions } from "../../core/validate-options.ts";
import { RetryableError } from "../../entity/retryable-error.ts";
import { checkValue } from "../../entity/validate-spec.ts";
import { hasRunEnded, isRunInProgress } from "../../rpc/workflow-protocol.ts";
import type { Execution } from "../handlers/execution.ts";
import type { PendingWorkChange } from "../pending-work/pending-work.ts";
import { checkStepName, findJournalExcess, MAX_UNREAD_REQUESTS } from "./limits.ts";
import { CANCELLED_FAILURE } from "./run-ending.ts";
import { checkArgument, readRunState, refuseCall } from "./run-method.ts";
import {
  decodeRunState,
  encodeJournalEntry,
  entryCodec,
  JOURNAL,
  type JournalEntry,
  REQUESTS,
  type RunState,
  stateCodec,
} from "./stored-run.ts";
import {
  FIRST_HEARTBEAT_MS,
  getTimerChanges,
  getWakeupTime,
  HEARTBEAT_INTERVAL_MS,
  scheduleResume,
} from "./wakeup-timer.ts";

const MAX_REASON_LENGTH = 2000;

function changePendingWork(execution: Execution, changes: PendingWorkChange[]): void {
  for (const change of changes) execution.stageEffect("change a run", (effects) => effects.addChange(change));
}

function appendEntry(execution: Execution, list: string, entry: JournalEntry): number {
  const text = encodeJournalEntry(entry);
  execution.collectionSession!.appendEntry(list, text);
  return Buffer.byteLength(text);
}

/** Also removes the dead letter of a paused run. */
function replaceState(execution: Execution, previous: RunState | undefined, state: RunState): void {
  const { entity, wallNow, pendingWork } = execution;
  const { retentionMs } = entity.definition.workflow!;
  const deadLetters = pendingWork?.deadLetters.toArray().filter(({ item }) => item.kind !== "send") ?? [];
  changePendingWork(execution, [
    ...deadLetters.map((item) => ({ kind: "remove", item }) as const),
    ...getTimerChanges(pendingWork, previous, state, retentionMs, wallNow),
  ]);
  execution.replaceState(stateCodec.encode(state));
}

/** The timer commits with the request, so that a later owner reads it too. */
function addRequest(execution: Execution, state: RunState, request: JournalEntry): void {
  appendEntry(execution, REQUESTS, request);
  const resumeAt = execution.wallNow + FIRST_HEARTBEAT_MS;
  if (state.status === "waiting" && (getWakeupTime(execution.pendingWork) ?? Infinity) > resumeAt)
    changePendingWork(execution, [scheduleResume(state, resumeAt)]);
}

function resumeRun(execution: Execution, state: RunState): void {
  const { retryFrom, failure: _, ...rest } = state;
  const at = execution.wallNow;
  if (retryFrom !== undefined) appendEntry(execution, JOURNAL, { event: "retried", at, from: retryFrom });
  replaceState(execution, state, { ...rest, status: "running", updatedAt: at, wakeAt: undefined });
}

export function startRun(execution: Execution, input: unknown): boolean {
  if (execution.exists) return false;
  const { entity, services, wallNow: at, handlerCall } = execution;
  const { version, schema } = entity.definition.workflow!;
  const journalBytes = appendEntry(execution, JOURNAL, {
    event: "input",
    at,
    value: schema ? execution.encode(input, "input") : handlerCall.input,
    metadata: handlerCall.metadata || undefined,
    traceparent: handlerCall.traceparent || undefined,
  });
  const runId = services.createId();
  const state = {
    status: "running",
    runId,
    version,
    startedAt: at,
    updatedAt: at,
    stepCount: 0,
    journalBytes,
  } as const;
  replaceState(execution, undefined, state);
  return true;
}

export function sendSignal(execution: Execution, signal: { name: string; value?: unknown }): unknown {
  const schema = checkArgument(execution, () => {
    checkValue(typeof signal === "object" && signal !== null, "expected { name, value? }", signal);
    checkKnownOptions(signal, ["name", "value"], "field");
    checkStepName(signal.name, "the signal's name");
    const schemas = execution.entity.definition.workflow!.signalSchemas;
    if (schemas?.has(signal.name) === false)
      throwInvalidInput(
        `there is no signal ${quote(signal.name)}; the workflow has ${[...schemas.keys()].join(", ")}`,
      );
    return schemas?.get(signal.name);
  });
  const validation = schema ? schema["~standard"].validate(signal.value) : { value: signal.value };
  return "then" in validation
    ? validation.then((result) => addSignal(execution, signal.name, result))
    : addSignal(execution, signal.name, validation);
}

function addSignal(
  execution: Execution,
  signal: string,
  validation: StandardSchemaV1.Result<unknown>,
): boolean {
  execution.assertRunning();
  if (validation.issues) {
    const reason = escapeUnprintable(formatSchemaIssues(validation.issues).slice(0, MAX_REASON_LENGTH));
    refuseCall(execution, "invalid_input", `the value of signal ${quote(signal)} is not valid: ${reason}`);
  }
  const state = readRunState(execution);
  if (hasRunEnded(state.status) && state.retryFrom === undefined) return false;
  const { collections } = execution.source;
  const excess = findJournalExcess(collections!.findCollection(JOURNAL)!.size, state.journalBytes);
  if (excess) refuseCall(execution, "too_large", excess);
  const { size = 0, firstIndex = 0 } = collections!.findCollection(REQUESTS) ?? {};
  if (size - firstIndex >= MAX_UNREAD_REQUESTS)
    refuseCall(
      execution,
      isRunInProgress(state.status) ? "overloaded" : "too_large",
      `the run is ${state.status}, and has the maximum of ${MAX_UNREAD_REQUESTS} unread signals`,
    );
  const value = checkArgument(execution, () => encodeValue(validation.value, "value"));
  addRequest(execution, state, { event: "signal", at: execution.wallNow, signal, value });
  return true;
}

export function cancelRun(execution: Execution, options: { force?: boolean } = {}): boolean {
  checkArgument(execution, () => {
    checkValue(typeof options === "object" && options !== null, "expected { force? }", options);
    checkKnownOptions(options, ["force"], "option");
    checkValue(typeof (options.force ?? false) === "boolean", "force must be true or false", options.force);
  });
  const state = readRunState(execution);
  if (hasRunEnded(state.status)) return false;
  const at = execution.wallNow;
  if (options.force) {
    const { pendingSteps: _steps, wakeAt: _wakeAt, retryFrom: _retryFrom, ...rest } = state;
    replaceState(execution, state, {
      ...rest,
      status: "cancelled",
      failure: CANCELLED_FAILURE,
      updatedAt: at,
    });
    return true;
  }
  addRequest(execution, state, { event: "cancelled", at });
  if (state.status === "paused") resumeRun(execution, state);
  return true;
}

export function retryRun(execution: Execution): void {
  const state = readRunState(execution);
  // The replay of a paused run's dead letter may follow another retry.
  if (state.status !== "paused" && execution.handlerCall.caller?.kind === "timer") return;
  if (state.status !== "paused" && state.status !== "failed")
    refuseCall(
      execution,
      "invalid_input",
      `only a paused or failed run can be retried, and this one is ${state.status}`,
    );
  if (state.status === "failed" && state.retryFrom === undefined)
    refuseCall(
      execution,
      "invalid_input",
      "it has run compensations or other steps since its failure, so it cannot continue; start a run with another id",
    );
  resumeRun(execution, state);
  const at = execution.wallNow;
  const lostCalls = execution.pendingWork!.deadLetters.toArray().filter(({ item }) => item.kind === "send");
  if (state.status === "paused")
    changePendingWork(
      execution,
      lostCalls.map((deadLetter) => ({ kind: "replay-dead-letter", deadLetter, at })),
    );
}

/** The run's timer. Its commit makes the extension synchronize the run's driver. */
export function handleWakeup(execution: Execution): void {
  const state = readRunState(execution);
  const { status, version } = state;
  const hostedVersion = execution.entity.definition.workflow!.version;
  if (version > hostedVersion)
    throw new RetryableError(`the run has version ${version}, and this node has version ${hostedVersion}`);
  if (isRunInProgress(status))
    changePendingWork(execution, [scheduleResume(state, execution.wallNow + HEARTBEAT_INTERVAL_MS)]);
}

export function deleteExpiredRun(execution: Execution): void {
  execution.deleteEntity();
}

export function recordStepOutcome(
  execution: Execution,
  { runId, entry }: { runId: string; entry: unknown },
): void {
  const { state: stateText } = execution.source;
  // A command that returns would otherwise create the entity.
  if (stateText === undefined) return execution.deleteEntity();
  const state = decodeRunState(stateText);
  if (state.runId === runId && !hasRunEnded(state.status))
    addRequest(execution, state, entryCodec.decode(entry));
}
