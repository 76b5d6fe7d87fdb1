import { expect, test } from "vitest";
import { encodeJson } from "../../../core/codec/json-text.ts";
import { encodeRunState, type RunState, stateCodec } from "../../../shard-node/workflows/stored-run.ts";

const requiredFields = {
  status: "running",
  runId: "node.1",
  version: 2,
  startedAt: 3,
  updatedAt: 4,
  stepCount: 5,
  journalBytes: 6,
} as const;

const allFields: Required<RunState> = {
  ...requiredFields,
  pendingSteps: ['step "a"'],
  wakeAt: 7,
  failingSince: 8,
  failure: '{"code":"rejected"}',
  outcome: '{"status":"completed"}',
  retryFrom: 0,
};

test.for([requiredFields, allFields])("a run's driver encodes its state as its commands do: %#", (state) => {
  expect(encodeRunState(state)).toBe(encodeJson(stateCodec, state));
});
