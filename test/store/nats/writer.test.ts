import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { Writer } from "../../../store/nats/writer.ts";
import { ABSENT, type Operation } from "../../../store/store.ts";
import { createArray } from "../../support/create-array.ts";

const createPut = (key: string): Operation => ({ kind: "put", key, value: "", expected: ABSENT });

test("at most 32 batches are in flight, and a single write does not wait for them", async () => {
  const acknowledgement = Promise.withResolvers<{ sequence: number }>();
  const messageCounts: number[] = [];
  const stream = {
    publishConditionally(messages: unknown[]) {
      messageCounts.push(messages.length);
      return acknowledgement.promise;
    },
  };
  const subjects = { getKeySubject: String };
  const writer = new Writer(
    stream as never,
    subjects as never,
    { maxChunkBytes: 1024 } as never,
    {} as never,
    () => {},
  );
  const commits = createArray(100, (index) =>
    writer.commit([createPut(`a/${index}`), createPut(`b/${index}`)]),
  );
  commits.push(writer.commit([createPut("member/a")]));
  await setImmediate();
  expect(messageCounts).toEqual([...createArray(32, () => 2), 1]);
  acknowledgement.resolve({ sequence: 2 });
  await Promise.all(commits);
  expect(messageCounts).toHaveLength(101);
});
