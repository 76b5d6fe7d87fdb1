/**
 * Checks that a history of operations on several keys is strictly serializable, in O(n log n).
 *
 * The write logs determine which operations committed, including those with an unknown outcome, and the order of each
 * key's writes. Each reply names the versions that it read. A legal serial order then exists exactly if these edges
 * form no cycle: from a write to the next write and to the readers of its version, from a reader to the next write,
 * and from an operation to every operation that started after its reply.
 */
import { isDeepStrictEqual } from "node:util";
import { findPartitionPoint } from "../../../core/collections/binary-search.ts";
import { quote } from "../../../core/text.ts";
import { formatOperation, formatOperations } from "../explanation.ts";
import { mergeAttempts } from "../idempotency.ts";
import { DirectedGraph, type Edge } from "./directed-graph.ts";
import {
  applyWrite,
  createInitialKeyState,
  type KeyState,
  type MultiKeyOperation,
  type WriteLogs,
} from "./history.ts";

export type SerializabilityVerdict = { verdict: "ok" } | { verdict: "violation"; explanation: string };

interface Version {
  state: KeyState;
  /** The vertex of the operation that wrote it. The initial version has none. */
  writer?: number;
}

const MAX_EXPLAINED_EDGES = 12;
const REAL_TIME_LABEL = "replied before the start of";

class Violation extends Error {
  constructor(heading: string, operations: MultiKeyOperation[] = []) {
    super(formatOperations(heading, operations).join("\n"));
  }
}

/** An operation that always throws counts as "ok" if its error reports what it read. */
export function checkStrictSerializability(
  attempts: readonly MultiKeyOperation[],
  writeLogs: WriteLogs,
): SerializabilityVerdict {
  try {
    const operations = listOperations(attempts);
    const versionsByKey = replayWriteLogs(operations, writeLogs);
    checkAtomicity(operations, versionsByKey);
    const graph = new DirectedGraph();
    // The vertex of an operation is its index.
    operations.forEach(() => graph.addVertex());
    addWriteEdges(graph, versionsByKey);
    addReadEdges(graph, operations, versionsByKey);
    addRealTimeEdges(graph, operations);
    const cycle = graph.findCycle();
    if (cycle) throw new Violation(explainCycle(cycle, operations));
    return { verdict: "ok" };
  } catch (error) {
    if (error instanceof Violation) return { verdict: "violation", explanation: error.message };
    throw error;
  }
}

/** Returns 1 operation per id. It is "failed" only if all of its attempts failed. */
function listOperations(attempts: readonly MultiKeyOperation[]): MultiKeyOperation[] {
  const merged = mergeAttempts(attempts);
  if ("conflictingAttempts" in merged)
    throw new Violation(
      "attempts with one idempotency key got different replies:",
      merged.conflictingAttempts,
    );
  const operationsById = new Map<string, MultiKeyOperation>();
  for (const operation of merged.operations) {
    const { id } = operation.input;
    const previous = operationsById.get(id);
    if (!previous || previous.outcome === "failed") operationsById.set(id, operation);
    else if (operation.outcome !== "failed")
      throw new Error(`2 operations without a common idempotency key have the id ${quote(id)}`);
  }
  return [...operationsById.values()];
}

function replayWriteLogs(operations: MultiKeyOperation[], writeLogs: WriteLogs): Map<string, Version[]> {
  const verticesById = new Map(operations.map(({ input }, vertex) => [input.id, vertex]));
  const versionsByKey = new Map<string, Version[]>();
  for (const [key, ids] of writeLogs) {
    const versions: Version[] = [{ state: createInitialKeyState() }];
    const seenIds = new Set<string>();
    for (const id of ids) {
      const writer = verticesById.get(id);
      if (writer === undefined)
        throw new Violation(`${quote(key)} has a write ${quote(id)} that no client sent`);
      const operation = operations[writer]!;
      const amount = operation.input.writes[key];
      if (amount === undefined)
        throw new Violation(`${quote(key)} was changed by an operation that must not write it:`, [operation]);
      if (seenIds.has(id)) throw new Violation(`${quote(key)} applied an operation twice:`, [operation]);
      seenIds.add(id);
      versions.push({ state: applyWrite(versions.at(-1)!.state, id, amount), writer });
    }
    versionsByKey.set(key, versions);
  }
  return versionsByKey;
}

/** An "ok" operation must have written all of its keys, a "failed" one none, and an "unknown" one all or none. */
function checkAtomicity(operations: MultiKeyOperation[], versionsByKey: Map<string, Version[]>): void {
  const writtenCounts = new Uint32Array(operations.length);
  for (const versions of versionsByKey.values())
    for (const { writer } of versions.slice(1)) writtenCounts[writer!]!++;
  for (const [vertex, operation] of operations.entries()) {
    const keyCount = Object.keys(operation.input.writes).length;
    const legalCounts = { ok: [keyCount], failed: [0], unknown: [0, keyCount] }[operation.outcome];
    if (legalCounts.includes(writtenCounts[vertex]!)) continue;
    throw new Violation(
      `an operation with outcome "${operation.outcome}" wrote ${writtenCounts[vertex]} of its ${keyCount} keys:`,
      [operation],
    );
  }
}

function addWriteEdges(graph: DirectedGraph, versionsByKey: Map<string, Version[]>): void {
  for (const [key, versions] of versionsByKey) {
    const label = `wrote ${quote(key)} before`;
    for (let index = 2; index < versions.length; index++)
      graph.addEdge(versions[index - 1]!.writer!, versions[index]!.writer!, label);
  }
}

function addReadEdges(
  graph: DirectedGraph,
  operations: MultiKeyOperation[],
  versionsByKey: Map<string, Version[]>,
): void {
  for (const [vertex, operation] of operations.entries()) {
    if (operation.outcome !== "ok") continue;
    const { input, output } = operation;
    for (const key of [...input.reads, ...Object.keys(input.writes)]) {
      const versions = versionsByKey.get(key) ?? [{ state: createInitialKeyState() }];
      const state = output[key];
      const version = state && versions[state.writeCount];
      if (!version || !isDeepStrictEqual(version.state, state))
        throw new Violation(`an operation read a state of ${quote(key)} that was never committed:`, [
          operation,
        ]);
      if (version.writer !== undefined)
        graph.addEdge(version.writer, vertex, `wrote the version of ${quote(key)} that was read by`);
      const nextWriter = versions[state.writeCount + 1]?.writer;
      if (nextWriter !== undefined && nextWriter !== vertex)
        graph.addEdge(vertex, nextWriter, `read a version of ${quote(key)} that was replaced by`);
    }
  }
}

/** Each reply gets a vertex, and these form a chain in time order, so the edge count is linear rather than quadratic. */
function addRealTimeEdges(graph: DirectedGraph, operations: MultiKeyOperation[]): void {
  const replies = operations
    .flatMap((operation, vertex) => (operation.outcome === "ok" ? { vertex, end: operation.end } : []))
    .sort((left, right) => left.end - right.end)
    .map((reply) => ({ ...reply, replyVertex: graph.addVertex() }));
  for (const [index, { vertex, replyVertex }] of replies.entries()) {
    graph.addEdge(vertex, replyVertex, REAL_TIME_LABEL);
    if (index > 0) graph.addEdge(replies[index - 1]!.replyVertex, replyVertex, REAL_TIME_LABEL);
  }
  for (const [vertex, { start }] of operations.entries()) {
    const lastEarlierReply = replies[findPartitionPoint(replies, ({ end }) => end < start) - 1];
    if (lastEarlierReply) graph.addEdge(lastEarlierReply.replyVertex, vertex, REAL_TIME_LABEL);
  }
}

function explainCycle(cycle: Edge[], operations: MultiKeyOperation[]): string {
  const edges = cycle.filter(({ from }) => from < operations.length);
  return [
    `no serial order exists, because ${edges.length} operations form a cycle:`,
    ...edges
      .slice(0, MAX_EXPLAINED_EDGES)
      .map(({ from, label }) => `  ${formatOperation(operations[from]!)}\n    ${label}`),
    edges.length > MAX_EXPLAINED_EDGES ? `  ${edges.length - MAX_EXPLAINED_EDGES} more` : "  the first",
  ].join("\n");
}
