/** Counts each unary request against a memory budget while it arrives, and refuses one that does not fit. */
import type { ServerHttp2Stream } from "node:http2";
import { ServerInterceptingCall, type ServerInterceptor } from "@grpc/grpc-js";
import { createError } from "../../core/errors.ts";
import { CLIENT_METHOD_PATHS } from "../../proto/services.ts";
import { LARGE_MESSAGE_BYTES, type MemoryBudget } from "../memory-budget.ts";
import { toGrpcStatus } from "./status.ts";

/** It must be the first interceptor: grpc-js reports only complete messages, so this reads the base call's private stream. */
export function createRequestBudgetInterceptor(budget: MemoryBudget): ServerInterceptor {
  return ({ path }, call) => {
    if (!CLIENT_METHOD_PATHS.has(path)) return new ServerInterceptingCall(call);
    const { stream } = call as unknown as { stream: ServerHttp2Stream };
    let sizeBytes = 0;
    const release = () => {
      stream.off("data", countChunk);
      budget.add(-sizeBytes);
      sizeBytes = 0;
    };
    const countChunk = ({ length }: Buffer) => {
      sizeBytes += length;
      budget.add(length);
      // A small request is refused by the router's admission, which meters it.
      if (sizeBytes > LARGE_MESSAGE_BYTES && !budget.canAdmit(sizeBytes))
        call.sendStatus(toGrpcStatus(createError(budget.createOverloadFailure(sizeBytes))));
    };
    stream.on("data", countChunk);
    return new ServerInterceptingCall(call, {
      start: (startWithListener) =>
        startWithListener({
          onReceiveHalfClose(next) {
            release();
            // A refused call must not run, although its last chunk may have arrived.
            if (!stream.headersSent) next();
          },
          onCancel() {
            // grpc-js keeps an incomplete request until its stream closes, which a stalled client never does.
            if (sizeBytes > LARGE_MESSAGE_BYTES) setImmediate(() => stream.close());
            release();
          },
        }),
    });
  };
}
