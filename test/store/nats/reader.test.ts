import { setImmediate } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { NoRespondersError, type StreamMessage } from "../../../store/nats/jetstream-protocol.ts";
import { encodeValueMessage } from "../../../store/nats/message-codec.ts";
import { Reader } from "../../../store/nats/reader.ts";
import { createArray } from "../../support/create-array.ts";

const createMessage = (sequence: number, value: string) => ({
  subject: "k",
  sequence,
  data: encodeValueMessage(value),
});

function createReader() {
  const stream = {
    readLastMessage: vi.fn(async (): Promise<StreamMessage | undefined> => undefined),
    publishConditionally: vi.fn(async (): Promise<{ sequence?: number }> => ({ sequence: 9 })),
    appendMessage: vi.fn(async () => 9),
    countSubjects: vi.fn(async (_subject: string, _minSequence?: number) => 0),
  };
  const reader = new Reader(stream as never, {} as never, "scratch");
  return { stream, readKey: (subject = "k") => reader.readRecord(subject, true) };
}

test("reads of a key that begin during another read share the next one, even if the first fails", async () => {
  const { stream, readKey } = createReader();
  const confirmation = Promise.withResolvers<never>();
  stream.readLastMessage
    .mockResolvedValueOnce(createMessage(1, "old"))
    .mockResolvedValue(createMessage(2, "new"));
  stream.publishConditionally.mockReturnValueOnce(confirmation.promise);
  const firstRead = readKey();
  await setImmediate();
  const laterReads = createArray(10, () => readKey());
  confirmation.reject(new Error("timeout"));
  await expect(firstRead).rejects.toThrow("timeout");
  expect(await Promise.all(laterReads)).toMatchObject(createArray(10, () => ({ value: "new" })));
  expect(stream.publishConditionally).toHaveBeenCalledTimes(2);
});

test("reads of absent keys share a barrier, but not one that was sent before they began", async () => {
  const { stream, readKey } = createReader();
  const barrier = Promise.withResolvers<number>();
  stream.appendMessage.mockReturnValueOnce(barrier.promise);
  const reads = [readKey("a")];
  await setImmediate();
  reads.push(readKey("b"), readKey("c"));
  await setImmediate();
  barrier.resolve(5);
  expect(await Promise.all(reads)).toEqual([undefined, undefined, undefined]);
  expect(Object.fromEntries(stream.countSubjects.mock.calls)).toEqual({ a: 5, b: 9, c: 9 });
  expect(stream.appendMessage).toHaveBeenCalledTimes(2);
  expect(stream.publishConditionally).not.toHaveBeenCalled();
});

test("a key that only a deposed leader lacks is not absent", async () => {
  const { stream, readKey } = createReader();
  stream.readLastMessage.mockResolvedValueOnce(undefined).mockResolvedValue(createMessage(2, "new"));
  stream.countSubjects.mockRejectedValueOnce(new NoRespondersError());
  stream.publishConditionally.mockResolvedValueOnce({});
  expect(await readKey()).toMatchObject({ value: "new" });
});
