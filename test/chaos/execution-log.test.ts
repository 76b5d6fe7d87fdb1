import { expect, test } from "vitest";
import { type Execution, findExecutionViolations } from "./execution-log.ts";

function createExecution(
  name: string,
  at: number,
  replayStartedAt: number,
  fields?: Partial<Execution>,
): Execution {
  const replay = { id: `replay-${replayStartedAt}`, startedAt: replayStartedAt };
  return {
    runId: "r",
    name,
    idempotencyKey: name,
    nonce: `n${at}`,
    at,
    replay,
    receivedNonces: {},
    ...fields,
  };
}

/** "first" is executed twice, because its first result is lost. */
const VALID_EXECUTIONS = [
  createExecution("first", 1, 0),
  createExecution("first", 11, 10),
  createExecution("second", 12, 10, { receivedNonces: { first: "n11" } }),
];

test("a late execution by a suspended node is no violation", () => {
  expect(findExecutionViolations([...VALID_EXECUTIONS, createExecution("first", 20, 5)])).toEqual([]);
});

test.for([
  ["first was executed after", createExecution("first", 21, 20)],
  ["first was executed after", createExecution("first", 13, 10)],
  ["result of first changed", createExecution("second", 21, 20, { receivedNonces: { first: "n1" } })],
  ["key of second changed", createExecution("second", 21, 20, { idempotencyKey: "other" })],
] as const)("it reports: %s", ([message, execution]) => {
  expect(findExecutionViolations([...VALID_EXECUTIONS, execution])).toEqual([
    expect.stringContaining(message),
  ]);
});
