import { expect, test } from "vitest";
import { silentLog } from "../../../core/runtime.ts";
import { EntityIdentity } from "../../../shard-node/activation/entity-identity.ts";
import { RateLimitedLog } from "../../../shard-node/node/rate-limited-log.ts";
import { counter } from "../../fixtures/counter.ts";

const createIdentity = (id: string) => new EntityIdentity(counter, id, id, 0);

test("a rate-limited log reports the number of suppressed lines", () => {
  let nowMs = 0;
  const lines: object[] = [];
  const log = new RateLimitedLog(
    { now: () => nowMs },
    { ...silentLog, warn: (fields) => lines.push(fields) },
  );
  for (const id of ["alice", "alice", "alice", "bob", "bob"])
    log.write("warn", createIdentity(id), {}, "fault");
  nowMs = 10_000;
  log.write("warn", createIdentity("alice"), {}, "fault");
  expect(lines).toEqual([
    { type: "counter", id: "alice" },
    { type: "counter", id: "bob", leftOut: 2 },
    { type: "counter", id: "alice", leftOut: 1 },
  ]);
});
