import { valueToJson } from "../../core/codec/json.ts";
import { encodeId } from "../../core/ids.ts";
import type { Runtime } from "../../core/runtime.ts";
import { withTimeout } from "../../core/timeout.ts";
import type { DomainEvent, EventSink } from "../../entity/events.ts";
import { RetryableError } from "../../entity/retryable-error.ts";
import { createEventStream } from "../../store/open-store.ts";
import type { NodeOptions } from "../options.ts";

const SINK_TIMEOUT_MS = 30_000;

/** The destination of a node's `ctx.emit` events. */
export interface EventPublisher {
  /** If true, its errors are reported like a handler's. */
  readonly isUserCode?: boolean;
  publish(event: DomainEvent): Promise<void>;
  close(): Promise<void>;
}

/** Returns undefined if the store has no event stream. */
export function createStoreEventPublisher({
  store,
  cluster,
  log,
  insecure,
}: NodeOptions): EventPublisher | undefined {
  const stream = store === undefined ? undefined : createEventStream(store, { cluster, log, insecure });
  if (!stream) return undefined;
  return {
    async publish({ event, ...envelope }) {
      const json = `${JSON.stringify(envelope).slice(0, -1)},"event":${valueToJson(event)}}`;
      await stream.publish(envelope.entity.type, encodeId(envelope.entity.id).id, envelope.id, json);
    },
    close: () => stream.close(),
  };
}

/** Publishes to the user's `onEvent`. A call that exceeds `SINK_TIMEOUT_MS` counts as a failure. */
export function createSinkEventPublisher(runtime: Runtime, sink: EventSink): EventPublisher {
  const deliveries = new Set<PromiseWithResolvers<unknown>>();
  return {
    isUserCode: true,
    async publish(event) {
      const delivery = Promise.withResolvers<unknown>();
      deliveries.add(delivery);
      Promise.resolve(event).then(sink).then(delivery.resolve, delivery.reject);
      await withTimeout(runtime, SINK_TIMEOUT_MS, delivery.promise, () => {
        throw new RetryableError(`onEvent did not return within ${SINK_TIMEOUT_MS} ms`);
      }).finally(() => deliveries.delete(delivery));
    },
    // It ends the timeouts, which would keep the process alive.
    async close() {
      for (const { reject } of deliveries) reject(new RetryableError("the node has stopped"));
    },
  };
}
