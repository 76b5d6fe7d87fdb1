/**
 * Translates a batch of commits into the steps that `commit_v2` runs in one transaction.
 *
 * The first phase visits keys in ascending order, and is the only one that acquires locks, so batches cannot deadlock.
 * It locks each key of a multi-key commit, and applies the single-key commits of all other keys. The second phase runs
 * the remaining commits in submission order: all checks of a commit, then its writes, which a conflict skips.
 */
import { sortByKey } from "../key-order.ts";
import { ABSENT, CONFLICT, type Operation, type Revision, UNKNOWN } from "../store.ts";
import { encodeBigintArray, encodeByteaArray, type Statement } from "./pipeline.ts";

export interface Step {
  readonly kind: "lock" | "check" | "insert" | "update" | "delete";
  readonly key: string;
  readonly value: string | undefined;
  readonly expected: Revision;
  /** As in `GroupResult`. A conflict of any step of a commit shows in all of its writes. */
  revision: number;
}

/** 1 step for each operation. A commit of 1 operation needs no array. */
export type Commit = Step | readonly Step[];

/** Consecutive steps of 1 kind. "bulk" is for single-key updates of distinct keys, which 1 SQL statement applies. */
interface Run {
  kind: Step["kind"] | "bulk";
  /** Identifies a commit of the second phase. */
  commitId: number;
  stepCount: number;
}

export interface Plan {
  steps: Step[];
  runs: Run[];
}

const NO_COMMIT_ID = -1;
/** Fewer updates are faster as separate statements. */
const MIN_BULK_STEP_COUNT = 3;

export function createPutStep(key: string, value: string, expected: Revision): Step {
  return { kind: expected === ABSENT ? "insert" : "update", key, value, expected, revision: UNKNOWN };
}

function createKeyStep(kind: Step["kind"], key: string, expected: Revision): Step {
  return { kind, key, value: undefined, expected, revision: UNKNOWN };
}

export function createStep(operation: Operation): Step {
  const { key, expected } = operation;
  if (operation.kind === "put") return createPutStep(key, operation.value, expected);
  return createKeyStep(
    operation.kind === "remove" && expected !== ABSENT ? "delete" : "check",
    key,
    expected,
  );
}

function findRuns(sortedSteps: Step[]): Run[] {
  const runs: Run[] = [];
  for (let start = 0, end = 1; start < sortedSteps.length; start = end++) {
    const { kind } = sortedSteps[start]!;
    while (sortedSteps[end]?.kind === kind && sortedSteps[end]!.key !== sortedSteps[end - 1]!.key) end++;
    const isBulk = kind === "update" && end - start >= MIN_BULK_STEP_COUNT;
    runs.push({ kind: isBulk ? "bulk" : kind, commitId: NO_COMMIT_ID, stepCount: end - start });
  }
  return runs;
}

export function planCommits(commits: readonly Commit[]): Plan {
  const lockedKeys = new Set<string>();
  for (const commit of commits) if (!("key" in commit)) for (const { key } of commit) lockedKeys.add(key);
  const steps = Array.from(lockedKeys, (key) => createKeyStep("lock", key, ABSENT));
  const secondPhase: (readonly Step[])[] = [];
  for (const commit of commits) {
    if (!("key" in commit)) secondPhase.push(commit);
    else if (lockedKeys.size > 0 && lockedKeys.has(commit.key)) secondPhase.push([commit]);
    else steps.push(commit);
  }
  const runs = findRuns(sortByKey(steps));
  for (const [commitId, commit] of secondPhase.entries()) {
    for (const step of commit)
      steps.push(step.kind === "check" ? step : createKeyStep("check", step.key, step.expected));
    runs.push({ kind: "check", commitId, stepCount: commit.length });
    for (const step of commit) {
      if (step.kind === "check") continue;
      steps.push(step);
      runs.push({ kind: step.kind, commitId, stepCount: 1 });
    }
  }
  return { steps, runs };
}

export function encodePlan(schemaName: string, { steps, runs }: Plan): Statement {
  return {
    text: `SELECT "${schemaName}".commit_v2($1, $2, $3, $4, $5, $6)`,
    values: [
      `{${runs.map(({ commitId }) => commitId).join()}}`,
      `{${runs.map(({ kind }) => kind).join()}}`,
      `{${runs.map(({ stepCount }) => stepCount).join()}}`,
      encodeByteaArray(steps.map(({ key }) => key)),
      encodeByteaArray(steps.map(({ value }) => value)),
      encodeBigintArray(steps.map(({ expected }) => expected)),
    ],
  };
}

/** Sets the `revision` of each step from the result of `commit_v2`. */
export function applyResults({ steps }: Plan, json: string): void {
  const results = JSON.parse(json) as (Revision | null)[];
  for (let index = 0; index < steps.length; index++) steps[index]!.revision = results[index] ?? CONFLICT;
}
