/**
 * W3C trace context as 1 string: the `traceparent` and then, if there is one, a space and the `tracestate`. Calls and
 * stored sends have it in their `traceparent` field, so `tracestate` costs an untraced call nothing.
 */
import { createTraceState, isSpanContextValid, type SpanContext } from "@opentelemetry/api";

const TRACEPARENT_LENGTH = 55;
/** The length that W3C requires a system to propagate. */
const MAX_TRACESTATE_LENGTH = 512;
export const MAX_TRACE_CONTEXT_LENGTH = TRACEPARENT_LENGTH + 1 + MAX_TRACESTATE_LENGTH;

/** A version above 00 may append fields, which are ignored. Version ff is invalid. */
const TRACE_CONTEXT_PATTERN =
  /^(?!ff|00\S{53}-)[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})(?:-\S*)?(?: (.*))?$/;

/** Drops the last entries of a `tracestate` that is too long. */
export function joinTraceContext(traceparent: string, tracestate: string): string {
  if (traceparent === "" || tracestate === "") return traceparent;
  const endIndex = `${tracestate},`.lastIndexOf(",", MAX_TRACESTATE_LENGTH);
  return endIndex > 0 ? `${traceparent} ${tracestate.slice(0, endIndex)}` : traceparent;
}

/** Returns undefined if `text` is invalid. */
export function parseTraceContext(text: string): SpanContext | undefined {
  const [, traceId, spanId = "", flags = "", tracestate] = TRACE_CONTEXT_PATTERN.exec(text) ?? [];
  if (traceId === undefined) return undefined;
  const spanContext: SpanContext = { traceId, spanId, traceFlags: parseInt(flags, 16), isRemote: true };
  if (tracestate) spanContext.traceState = createTraceState(tracestate);
  return spanContext;
}

/** Returns "" if `spanContext` is invalid. */
export function formatTraceContext(spanContext: SpanContext): string {
  if (!isSpanContextValid(spanContext)) return "";
  const { traceId, spanId, traceFlags, traceState } = spanContext;
  const traceparent = `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, "0")}`;
  return joinTraceContext(traceparent, traceState?.serialize() ?? "");
}
