/** Operations on pending work that makes no progress. They find it in the store, and change it through its entity. */
import { describeValue } from "../core/describe-value.ts";
import { getErrorMessage, throwInvalidInput } from "../core/errors.ts";
import { decodeId, type EntityId, formatEntityLabel } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import type { ShardTable } from "../placement/shard-table.ts";
import type { CallTarget } from "../rpc/calls.ts";
import { createCallTarget } from "../rpc/client/entity-proxy.ts";
import {
  isSystemMethod,
  LIST_COMMANDS,
  type PendingItemResolution,
  REDIRECT_PENDING_WORK,
  RESOLVE_PENDING_ITEM,
} from "../rpc/system-methods.ts";
import {
  getDestination,
  mayBeDelivered,
  getPendingSince,
  getWorkIdentity,
} from "../store/records/pending-work.ts";
import { type MethodRedirection, redirectItem } from "../store/records/redirect-item.ts";
import { type AdminContext, readCurrentTable } from "./context.ts";
import {
  type EntityInput,
  parseChoice,
  parseEntityType,
  parsePositiveInteger,
  parseString,
} from "./parse-input.ts";
import { callSystemMethod, type PendingRecord, visitPendingRecords } from "./pending-records.ts";
import { mergePendingRows, type PendingRow } from "./pending-rows.ts";

const DEFAULT_MIN_AGE_MS = 10_000;
const LIST_COMMANDS_TIMEOUT_MS = 2500;
/** Any id of the type would do. A query creates no entity. */
const PLACEHOLDER_ID = "(pending)";

/** `isStalled` is false for work that is stuck only if its method is missing. */
type CandidateRow = PendingRow & { isStalled: boolean };

async function listCommands(context: AdminContext, table: ShardTable, type: string): Promise<string[]> {
  const attributes = parseEntityType(table, type).id;
  const id = attributes
    ? Object.fromEntries(attributes.map((name) => [name, PLACEHOLDER_ID]))
    : PLACEHOLDER_ID;
  return callSystemMethod(
    context,
    createCallTarget(type, id),
    LIST_COMMANDS,
    undefined,
    LIST_COMMANDS_TIMEOUT_MS,
  );
}

function createCandidateRows(
  { target, record }: PendingRecord,
  wallNow: number,
  minAgeMs: number,
): CandidateRow[] {
  const rowsByKey = new Map<string, CandidateRow>();
  const addItem = (
    identity: Pick<PendingRow, "type" | "method" | "kind">,
    { sequence, error }: { sequence: number; error?: string | undefined },
    since: number,
    isStalled: boolean,
  ) => {
    const ageMs = Math.max(0, wallNow - since);
    const row = rowsByKey.getOrInsertComputed(JSON.stringify([identity, isStalled]), () => ({
      ...identity,
      count: 0,
      oldestAgeMs: 0,
      isMethodMissing: false,
      lastError: error ?? null,
      examples: [{ type: target.type, id: decodeId(target), sequence, ageMs }],
      isStalled,
    }));
    row.count++;
    row.oldestAgeMs = Math.max(row.oldestAgeMs, ageMs);
  };
  for (const command of record.timers) {
    const since = getPendingSince(command) ?? wallNow - minAgeMs;
    const isStalled = wallNow - since >= minAgeMs || command.failures !== undefined;
    addItem({ type: target.type, method: command.method, kind: command.kind }, command, since, isStalled);
  }
  const failingDestinations = new Set<string>();
  for (const item of record.outbox) {
    if (mayBeDelivered(item) && !failingDestinations.has(getDestination(item))) continue;
    if (item.error !== undefined) failingDestinations.add(getDestination(item));
    const isStalled = wallNow - item.at >= minAgeMs || failingDestinations.has(getDestination(item));
    addItem(getWorkIdentity(target.type, item), item, item.at, isStalled);
    if (item.kind !== "send" && item.kind !== "task") continue;
    for (const method of [item.replyTo, item.kind === "task" ? item.onError : undefined])
      if (method !== undefined)
        addItem({ type: target.type, method, kind: "replyTo" }, { sequence: item.sequence }, item.at, false);
  }
  return [...rowsByKey.values()];
}

const namesCommand = ({ kind }: Pick<CandidateRow, "kind">) =>
  kind !== "event" && kind !== "index" && kind !== "task";

/** Returns 1 page, which may be empty and still have a cursor. `mergePendingRows` combines pages. */
export async function listPendingWork(
  context: AdminContext,
  input: { type?: string | undefined; minAgeMs?: number | undefined; cursor?: string | undefined },
) {
  const { type, minAgeMs = DEFAULT_MIN_AGE_MS } = input;
  if (typeof minAgeMs !== "number" || minAgeMs < 0)
    throwInvalidInput(`minAgeMs must be a number of at least 0; got ${describeValue(minAgeMs)}`);
  const table = await readCurrentTable(context);
  if (type !== undefined) parseEntityType(table, type);
  const candidates: CandidateRow[] = [];
  const cursor = await visitPendingRecords(context, input.cursor, (pendingRecord) => {
    for (const row of createCandidateRows(pendingRecord, context.runtime.wallNow(), minAgeMs))
      if (type === undefined || type === row.type || type === pendingRecord.target.type) candidates.push(row);
  });

  const commandsByType = new Map<string, string[] | undefined>();
  const types = new Set(candidates.filter(namesCommand).map((row) => row.type));
  // Stuck work must be listed even while no node replies.
  const readCommands = async (name: string) =>
    commandsByType.set(name, await listCommands(context, table, name).catch(() => undefined));
  await Promise.all(Array.from(types, readCommands));

  const rows = candidates.flatMap(({ isStalled, ...row }) => {
    const commands = commandsByType.get(row.type);
    if (namesCommand(row)) row.isMethodMissing = commands ? !commands.includes(row.method) : null;
    return isStalled || row.isMethodMissing ? [row] : [];
  });
  return { rows: mergePendingRows(rows), cursor };
}

/** Changes 1 page of entities. It is idempotent, so it can be repeated for those in `failures`. */
export async function redirectPendingWork(
  context: AdminContext,
  input: MethodRedirection & { cursor?: string | undefined },
) {
  const { type } = input;
  const redirection = { type, from: parseString(input.from, "from"), to: parseString(input.to, "to") };
  const { from, to } = redirection;
  const commands = await listCommands(context, await readCurrentTable(context), type);
  const publicCommands = commands.filter((name) => !isSystemMethod(name));
  if (!publicCommands.includes(to))
    throwInvalidInput(`${type} has no command ${quote(to)}; it has ${publicCommands.join(", ") || "none"}`);
  // A mistyped redirection would otherwise run valid work, such as withdrawals, with the wrong handler.
  if (commands.includes(from))
    throwInvalidInput(
      `${type} still has the command ${quote(from)}; deploy the code without it to every node first`,
    );

  const targets: CallTarget[] = [];
  const cursor = await visitPendingRecords(context, input.cursor, ({ target, record }) => {
    const items = [...record.timers, ...record.outbox, ...record.deadLetters];
    if (items.some((item) => redirectItem(target.type, item, redirection))) targets.push(target);
  });
  let count = 0;
  const failures: { type: string; id: EntityId; error: string }[] = [];
  const redirectEntity = (target: CallTarget) =>
    callSystemMethod<number>(context, target, REDIRECT_PENDING_WORK, redirection).then(
      (itemCount) => (count += itemCount),
      (error: unknown) =>
        failures.push({ type: target.type, id: decodeId(target), error: getErrorMessage(error) }),
    );
  await Promise.all(targets.map(redirectEntity));
  return { count, entityCount: targets.length - failures.length, failures, cursor };
}

export async function resolvePendingItem(context: AdminContext, input: PendingItemResolution & EntityInput) {
  const action = parseChoice(input.action, "action", ["skip", "drop"]);
  const sequence = parsePositiveInteger(input.sequence, "sequence", Number.MAX_SAFE_INTEGER);
  const target = createCallTarget(input.type, input.id);
  const count = await callSystemMethod<number>(context, target, RESOLVE_PENDING_ITEM, { action, sequence });
  if (count > 0) return { count };
  return throwInvalidInput(
    `${formatEntityLabel(input.type, target)} has no pending event, task or timer ${sequence}`,
  );
}
