/** Real servers answer arbitrary calls and corrupted messages without an internal error. */
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { encodeFrame } from "../../../proto/frame-codec.ts";
import { Status } from "../../../proto/frames.ts";
import { callMethod, exchangeMethod, operateMethod } from "../../../proto/services.ts";
import { decodeFailure } from "../../../rpc/replies.ts";
import { box } from "../../fixtures/box.ts";
import { counter, line } from "../../fixtures/counter.ts";
import { useSharedCluster } from "../../harness/in-process-cluster.ts";
import { TOKEN_AUTH_OPTIONS, TOKEN_BY_ROLE } from "../../support/auth-tokens.ts";
import {
  arbitraryCompositeId,
  arbitraryEncodedValue,
  arbitraryText,
  corruptBytes,
  FUZZ_OPTIONS,
  mixWithInvalidText,
} from "../../support/corrupted-input.ts";
import { createRawCall, exchangeCalls, openSession, sendRpc } from "../../support/raw-grpc.ts";

const cluster = useSharedCluster({ entities: [box, counter, line], ...TOKEN_AUTH_OPTIONS });

const arbitraryNumber = fc.oneof(fc.nat(5), fc.double());
const arbitraryCall = fc
  .tuple(
    fc.constantFrom(
      { type: "box", method: "put" },
      { type: "box", method: "get" },
      { type: "line", method: "id", composite: true, id: '{"line":"1","order":"a"}' },
    ),
    mixWithInvalidText(arbitraryEncodedValue),
    fc.subarray(
      [
        "type",
        "id",
        "composite",
        "method",
        "caller",
        "sequence",
        "mark",
        "resent",
        "idempotencyKey",
        "after",
        "depth",
      ],
      { maxLength: 2 },
    ),
    fc.record({
      type: fc.oneof(arbitraryText, fc.constant("__proto__")),
      id: mixWithInvalidText(arbitraryCompositeId),
      method: fc.oneof(arbitraryText, fc.constant("constructor")),
      caller: arbitraryText,
      idempotencyKey: arbitraryText,
      composite: fc.boolean(),
      resent: fc.boolean(),
      sequence: arbitraryNumber,
      mark: arbitraryNumber,
      after: arbitraryNumber,
      depth: fc.nat(),
    }),
  )
  .map(([target, input, fieldNames, arbitraryFields]) =>
    createRawCall({
      ...target,
      input,
      timeoutMs: 300,
      ...Object.fromEntries(fieldNames.map((name) => [name, arbitraryFields[name]])),
    }),
  );

describe.for(["routers", "nodes"] as const)("through real %s", (serverKind) => {
  test("every call in a frame gets its own reply", async () => {
    const calls = await fc.sample(arbitraryCall, FUZZ_OPTIONS);
    const replies = await exchangeCalls(
      openSession(cluster[serverKind][0].address),
      TOKEN_BY_ROLE.client,
      calls,
    );
    expect(replies.map(({ tag }) => tag)).toEqual([...calls.keys()]);
    const outcomes = replies.map(({ status, payload }) =>
      status === Status.ok ? "ok" : decodeFailure(payload).code,
    );
    expect(outcomes).toContain("invalid_input");
    expect(outcomes).not.toContain("internal");
  });

  test("a corrupted message gets a gRPC status, and the server keeps serving", async () => {
    const session = openSession(cluster[serverKind][0].address);
    const request = callMethod.requestSerialize({
      type: "line",
      idAttributes: { order: "a", line: "1" },
      method: "count",
    });
    const validRequests: [string, string, fc.Arbitrary<Uint8Array>][] = [
      [
        exchangeMethod.path,
        TOKEN_BY_ROLE.client,
        fc.array(arbitraryCall, { maxLength: 2 }).map((calls) => encodeFrame({ calls })),
      ],
      [callMethod.path, TOKEN_BY_ROLE.client, fc.constant(request)],
      [
        operateMethod.path,
        TOKEN_BY_ROLE.admin,
        fc.constant(
          operateMethod.requestSerialize({ operation: "locate", inputJson: '{"type":"box","id":"a"}' }),
        ),
      ],
      [
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
        TOKEN_BY_ROLE.client,
        fc.constant(Buffer.from("\x22\x11shardling.v1.Call")),
      ],
    ];
    for (const [path, token, messages] of validRequests) {
      const samples = await fc.sample(corruptBytes(messages), { ...FUZZ_OPTIONS, numRuns: 60 });
      const responses = await Promise.all(samples.map((message) => sendRpc(session, path, token, message)));
      expect(responses.map(({ status }) => status)).not.toContain(-1);
    }
    expect(await cluster.client.entity(counter, serverKind).add(1)).toBe(1);
    expect(cluster.logs.filter(({ level }) => level === "error")).toEqual([]);
  });
});
