/** The queries of a run, and the listing of a workflow's runs. Their arguments come from any client. */
import { decodePageCursor, encodePageCursor } from "../../core/codec/page-cursor.ts";
import { decodeValue } from "../../core/codec/value-codec.ts";
import { describeValue } from "../../core/describe-value.ts";
import { throwInvalidInput } from "../../core/errors.ts";
import { yieldToEventLoop } from "../../core/runtime.ts";
import { checkValue } from "../../entity/validate-spec.ts";
import {
  RUN_STATUSES,
  type RunError,
  type WorkflowStatus,
  type WorkflowStep,
} from "../../entity/workflow-status.ts";
import { decodeFailure } from "../../rpc/replies.ts";
import type { RunOutcome, RunQuery } from "../../rpc/workflow-protocol.ts";
import { decodeEntityRecord } from "../../store/records/entity-record.ts";
import { RECORD_PREFIX } from "../../store/records/keys.ts";
import { decodeKeySegment, type ListedEntry } from "../../store/store.ts";
import type { Activation } from "../activation/activation.ts";
import type { ListHandle } from "../collections/list.ts";
import { EncodedReply } from "../handlers/execute-handler.ts";
import type { Execution } from "../handlers/execution.ts";
import { MAX_PAGE_BYTES, parseLimit } from "../indexes/index-queries.ts";
import { toReportedError } from "../outbox/reported-error.ts";
import { WorkflowExtension } from "./extension.ts";
import { checkArgument, readRunState } from "./run-method.ts";
import { INDEX_BYTES_PER_ENTRY, StepIndex, StepIndexCache, type StepLocation } from "./step-index.ts";
import {
  decodeRunState,
  entryCodec,
  getStatusPrefix,
  JOURNAL,
  type RunState,
  type StepEntry,
} from "./stored-run.ts";

/** A step with a longer result is listed without it. */
const MAX_LISTED_RESULT_LENGTH = 64 * 1024;
const RECORDS_PER_READ = 1000;
/** If few runs have the status, a page ends early, with a cursor, after this many store reads. */
const MAX_READS_PER_PAGE = 20;

function toRunError(encodedFailure: string): RunError {
  const failure = decodeFailure(encodedFailure);
  const { handlerStack } = failure;
  return { ...toReportedError(failure), ...(handlerStack !== undefined && { handlerStack }) };
}

function toStatus(id: string, state: RunState): WorkflowStatus {
  const { status, version, startedAt, updatedAt, stepCount, pendingSteps = [], wakeAt, failure } = state;
  return {
    id,
    status,
    version,
    startedAt,
    updatedAt,
    stepCount,
    pendingSteps: [...pendingSteps],
    ...(wakeAt !== undefined && { wakeAt }),
    ...(failure !== undefined && { error: toRunError(failure) }),
  };
}

function throwInvalidCursor(cursor: unknown): never {
  throwInvalidInput(`cursor ${describeValue(cursor)} is not from an earlier page of this query`);
}

function decodeCursor(scope: string, cursor: unknown): string | undefined {
  return cursor === undefined ? undefined : (decodePageCursor(scope, cursor) ?? throwInvalidCursor(cursor));
}

/** Returns the index of the page's first step. */
function decodeStepCursor(runId: string, cursor: unknown): number {
  const text = decodeCursor(runId, cursor) ?? "0";
  return /^\d+$/.test(text) ? Number(text) : throwInvalidCursor(cursor);
}

/** The first step starts without a write, so only the driver knows its name. */
function readLiveState(execution: Execution): RunState {
  const state = readRunState(execution);
  if (state.status !== "running" || state.pendingSteps) return state;
  const extension = (execution.handlerCall.activation as Activation).findExtension(WorkflowExtension);
  return { ...state, pendingSteps: extension?.listRunningSteps() };
}

export const getStatus = (execution: Execution) =>
  toStatus(execution.entity.idText, readLiveState(execution));

export function getOutcome(execution: Execution): RunOutcome | EncodedReply {
  const { status, outcome, failure } = readRunState(execution);
  if (outcome !== undefined) return new EncodedReply(outcome);
  return failure === undefined ? { status } : { status, error: toRunError(failure) };
}

function applyStepEntry(previous: WorkflowStep | undefined, entry: StepEntry): WorkflowStep {
  const { name, kind, at: updatedAt } = entry;
  const { target, retryCount = 0, error } = previous ?? {};
  const step = { name, kind, status: "pending", ...(target && { target }), updatedAt, retryCount } as const;
  switch (entry.event) {
    case "started":
      return {
        ...step,
        ...(entry.target !== undefined && { target: entry.target }),
        ...(entry.wakeAt !== undefined && { wakeAt: entry.wakeAt }),
      };
    case "leased":
      return { ...step, ...(error && { error }) };
    case "retrying":
      return { ...step, retryCount: entry.attempt, wakeAt: entry.wakeAt, error: toRunError(entry.failure) };
    case "failed":
      return { ...step, status: "failed", error: toRunError(entry.failure) };
    case "completed": {
      const isListed = entry.value !== "" && entry.value.length <= MAX_LISTED_RESULT_LENGTH;
      return { ...step, status: "completed", ...(isListed && { result: decodeValue(entry.value) }) };
    }
  }
}

/** A signal's wait has the value that it took as its result. */
async function readStep(journal: ListHandle, { indexesByEvent, signalIndex }: StepLocation) {
  const readEntry = async (index: number) => entryCodec.decode(await journal.get(index));
  let step: WorkflowStep | undefined;
  for (const index of indexesByEvent.values()) {
    const entry = (await readEntry(index)) as StepEntry;
    if (entry.event === "completed" && signalIndex !== undefined)
      entry.value = ((await readEntry(signalIndex)) as { value: string }).value;
    step = applyStepEntry(step, entry);
  }
  return step!;
}

const replaceBigInt = (_: string, value: unknown) => (typeof value === "bigint" ? `${value}` : value);

/** A replacer makes `JSON.stringify` several times slower, and only a result or an error can have a bigint. */
function estimateBytes(item: WorkflowStep | WorkflowStatus): number {
  const mayHaveBigInt = "result" in item || "error" in item;
  return Buffer.byteLength(JSON.stringify(item, mayHaveBigInt ? replaceBigInt : undefined));
}

export async function getSteps(execution: Execution, page: Omit<RunQuery, "status"> = {}) {
  const state = readLiveState(execution);
  const limit = checkArgument(execution, () => parseLimit(page, ["limit", "cursor"]));
  const startIndex = checkArgument(execution, () => decodeStepCursor(state.runId, page.cursor));
  const journal = (execution.collectionSession!.handles as Record<string, ListHandle>)[JOURNAL]!;
  const { memoryBudget, runtime } = execution.services;
  const { journalScans } = memoryBudget;
  const host = execution.handlerCall.activation!;
  const cache = host.getOrAddExtension(StepIndexCache, () => new StepIndexCache(runtime, host));
  const indexBytes = journal.length * INDEX_BYTES_PER_ENTRY;
  const reservedBytes = await journalScans.acquire(() => indexBytes);
  try {
    const { runId, updatedAt, pendingSteps = [] } = state;
    const index = await StepIndex.read(journal, runId, cache.takeIndex());
    // A step's first attempt has no entry until it ends.
    const unrecordedNames = pendingSteps.filter((name) => !index.hasStep(name));
    const stepCount = index.steps.length + unrecordedNames.length;
    const items: WorkflowStep[] = [];
    let sizeBytes = 0;
    let stepIndex = startIndex;
    for (; stepIndex < stepCount && items.length < limit && sizeBytes <= MAX_PAGE_BYTES; stepIndex++) {
      const location = index.steps[stepIndex];
      const name = unrecordedNames[stepIndex - index.steps.length]!;
      items.push(
        location
          ? await readStep(journal, location)
          : { name, kind: "step", status: "pending", updatedAt, retryCount: 0 },
      );
      sizeBytes += estimateBytes(items.at(-1)!);
    }
    if (stepIndex >= stepCount) return { items };
    if (indexBytes <= journalScans.limit) cache.retainIndex(index);
    return { items, cursor: encodePageCursor(runId, String(stepIndex)) };
  } finally {
    journalScans.release(reservedBytes);
  }
}

/** An unreadable record has no status, and `shardling verify` reports it. */
function findListedStatus(
  { key, value }: ListedEntry,
  prefix: string,
  statePrefix: string,
): WorkflowStatus | undefined {
  // A client can compute a cursor that precedes `prefix`, and must not see another type's ids with it.
  const stateStart = value.indexOf("\n") + 1;
  if (!key.startsWith(prefix) || stateStart === 0 || !value.startsWith(statePrefix, stateStart))
    return undefined;
  try {
    const id = decodeKeySegment(key.slice(prefix.length)) ?? decodeEntityRecord(value, key).idText!;
    return toStatus(id, decodeRunState(value.slice(stateStart)));
  } catch {
    return undefined;
  }
}

/** It scans the workflow's records, so that a run pays for no index row at each change of its status. */
export async function listRuns({ services, entity }: Execution, query: RunQuery = {}) {
  const limit = parseLimit(query, ["status", "limit", "cursor"]);
  const { status } = query;
  checkValue(
    status === undefined || RUN_STATUSES.includes(status),
    `status must be one of ${RUN_STATUSES.join(", ")}`,
    status,
  );
  const prefix = `${RECORD_PREFIX}${entity.definition.name}/`;
  const statePrefix = status === undefined ? "" : getStatusPrefix(status);
  const items: WorkflowStatus[] = [];
  let sizeBytes = 0;
  let cursor = decodeCursor(prefix, query.cursor) || undefined;
  let recordCount = status === undefined ? limit : RECORDS_PER_READ;
  for (let readCount = 0; readCount < MAX_READS_PER_PAGE; readCount++) {
    const page = await services.store.list(prefix, recordCount, cursor);
    const matches: WorkflowStatus[] = [];
    let matchedBytes = sizeBytes;
    const excessIndex = page.entries.findIndex((entry) => {
      const match = findListedStatus(entry, prefix, statePrefix);
      if (!match) return false;
      if (items.length + matches.length === limit || matchedBytes > MAX_PAGE_BYTES) return true;
      matches.push(match);
      matchedBytes += estimateBytes(match);
      return false;
    });
    // A store's cursor follows the whole of its page, so the part that fits is read again.
    if (excessIndex > 0) recordCount = excessIndex;
    else {
      items.push(...matches);
      sizeBytes = matchedBytes;
      if ((cursor = page.cursor) === undefined) return { items };
      if (items.length === limit || sizeBytes > MAX_PAGE_BYTES) break;
    }
    // The embedded store replies without I/O, and a long listing must not delay lease renewals.
    await yieldToEventLoop(services.runtime);
  }
  return { items, cursor: encodePageCursor(prefix, cursor ?? "") };
}
