/** The node's side of `client.subscribe`. rpc/live-queries/list-feed.ts describes the protocol. */
import { encodeValue } from "../../core/codec/value-codec.ts";
import { describeValue } from "../../core/describe-value.ts";
import { quote } from "../../core/text.ts";
import type { Method } from "../../entity/definition.ts";
import type { Middleware } from "../../entity/middleware.ts";
import { type BatchRequest, formatBatch, SUBSCRIBE_METHOD } from "../../rpc/live-queries/list-batch.ts";
import { HandlerContext } from "../handlers/context.ts";
import { EncodedReply } from "../handlers/execute-handler.ts";
import type { Execution } from "../handlers/execution.ts";
import { FrameworkError } from "../handlers/handler-errors.ts";
import { applyMiddleware } from "../handlers/middleware.ts";
import { ListHandle } from "./list.ts";

/** In UTF-16 code units of encoded values. The first entry of a batch may exceed its `maxLength`. */
const BATCH_LIMITS = { maxCount: 1000, maxLength: 64 * 1024 };
/** Each commit sends the tail to each router again, so it is small. */
const TAIL_LIMITS = { maxCount: 32, maxLength: 8 * 1024 };

export function createSubscribeMethod(middleware: readonly Middleware[]): Method {
  const method = { name: SUBSCRIBE_METHOD, kind: "query", schema: undefined } as const;
  return {
    ...method,
    async run(ctx: HandlerContext, input: unknown) {
      const execution = HandlerContext.getExecution(ctx);
      const { list, start } = parseRequest(execution, input);
      let isAuthorized = false;
      await applyMiddleware({ ...method, run: () => void (isAuthorized = true) }, middleware).run(ctx, input);
      if (isAuthorized) return readBatch(execution, list, start);
      const message = `a middleware did not call next() for list ${quote(list)} of ${execution.entity.label}`;
      throw new FrameworkError({ code: "forbidden", message });
    },
  };
}

function parseRequest({ entity: { definition } }: Execution, input: unknown): BatchRequest {
  const { list, start } = (input ?? {}) as BatchRequest;
  if (!definition.collections?.get(list)?.isSubscribable) {
    const names = [...(definition.collections ?? [])].flatMap(([name, { isSubscribable }]) =>
      isSubscribable ? name : [],
    );
    const message = `${definition.name} has no subscribable list ${describeValue(list)}; it has ${names.join(", ") || "none"}`;
    throw new FrameworkError({ code: "unknown_method", message });
  }
  if (Number.isSafeInteger(start ?? 0)) return input as BatchRequest;
  const message = `start must be an integer; got ${describeValue(start)}`;
  throw new FrameworkError({ code: "invalid_input", message });
}

async function readBatch(execution: Execution, name: string, start: BatchRequest["start"]) {
  const list = (execution.collectionSession!.handles as Record<string, ListHandle>)[name]!;
  const { firstIndex, length } = list;
  const isTail = start === undefined;
  const { maxCount, maxLength } = isTail ? TAIL_LIMITS : BATCH_LIMITS;
  const values: string[] = [];
  let totalLength = 0;
  await ListHandle.scanValues(list, start ?? 0, isTail, (value) => {
    const text = encodeValue(value, "entry");
    if ((totalLength += text.length) > maxLength && (isTail || values.length > 0)) return false;
    return values.push(text) < maxCount;
  });
  return new EncodedReply(
    formatBatch({
      epoch: ListHandle.getEpoch(list),
      firstIndex,
      length,
      start: isTail ? length - values.length : Math.max(start ?? 0, firstIndex),
      values: isTail ? values.reverse() : values,
    }),
  );
}
