import { expect, test } from "vitest";
import { RequestMultiplexer } from "../../../store/nats/request-multiplexer.ts";

/** Simulates a server that replies to 1 request per tick, in order, and drops `droppedIndex`. Returns each failure's tick. */
function simulateSlowServer(requestCount: number, droppedIndex?: number): Map<number, number> {
  const requests = new RequestMultiplexer();
  const receivedIds: string[] = [];
  const failureTickByIndex = new Map<number, number>();
  let tick = 0;
  requests.handleConnect(({ subject }, id) => subject === String(droppedIndex) || receivedIds.push(id));
  for (let index = 0; index < requestCount; index++) {
    requests.enqueue({
      subject: String(index),
      data: new Uint8Array(),
      estimatedBytes: 1,
      onReply: () => false,
      onFailure: () => failureTickByIndex.set(index, tick),
    });
  }
  for (; tick < requestCount + 20; tick++) {
    if (receivedIds.length > 0) requests.handleReply(receivedIds.shift()!, {} as never);
    requests.handleTick();
  }
  return failureTickByIndex;
}

test("no request of a burst times out while a slow server replies in order", () => {
  expect(simulateSlowServer(600)).toEqual(new Map());
});

test("a dropped request times out 10 ticks after the reply to its predecessor", () => {
  expect(simulateSlowServer(600, 50)).toEqual(new Map([[50, 59]]));
});

test("a full queue rejects requests as overloaded, and accepts them again once it has drained", () => {
  const requests = new RequestMultiplexer();
  const errors: unknown[] = [];
  const enqueueRequest = (estimatedBytes: number) =>
    requests.enqueue({
      subject: "s",
      data: new Uint8Array(),
      estimatedBytes,
      onReply: () => false,
      onFailure: (error) => errors.push(error),
    });
  enqueueRequest(256 * 2 ** 20);
  enqueueRequest(1);
  requests.handleConnect(() => {});
  enqueueRequest(1);
  expect(errors).toMatchObject([
    { code: "overloaded", message: "the request queue for NATS is at its limit of 268435456 bytes" },
  ]);
});
