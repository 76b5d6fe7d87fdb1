/** OpenTelemetry spans. An untraced call has an empty `traceparent`, and costs each hop 1 comparison. */
import {
  context,
  ProxyTracerProvider,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { type Call, type Reply, Status } from "../proto/frames.ts";
import { formatTraceContext, parseTraceContext } from "./trace-context.ts";

export type { Span };

const NOOP_PROVIDER = new ProxyTracerProvider().getDelegate();

export function isTracingEnabled(): boolean {
  return (trace.getTracerProvider() as ProxyTracerProvider).getDelegate() !== NOOP_PROVIDER;
}

/**
 * Starts a child span of `call.traceparent`, or else of the active span, and writes it to `call.traceparent`. A process
 * without a tracer provider propagates the parent unchanged. Entity ids and arguments are never recorded.
 */
export function startSpan(
  call: Pick<Call, "type" | "method" | "traceparent">,
  hop: "call" | "route" | "handle",
): Span {
  const remoteParent = parseTraceContext(call.traceparent);
  const parent = remoteParent ? trace.setSpanContext(ROOT_CONTEXT, remoteParent) : context.active();
  const attributes = { "rpc.system": "shardling", "rpc.service": call.type, "rpc.method": call.method };
  const options = { kind: hop === "call" ? SpanKind.CLIENT : SpanKind.SERVER, attributes };
  const span = trace.getTracer("shardling").startSpan(`${hop} ${call.type}.${call.method}`, options, parent);
  call.traceparent = formatTraceContext(span.spanContext());
  return span;
}

export function runInSpan<Result>(span: Span, callback: () => Result): Result {
  return context.with(trace.setSpan(ROOT_CONTEXT, span), callback);
}

export function endSpan(span: Span, errorCode: string | undefined): void {
  if (errorCode !== undefined)
    span.setAttribute("error.type", errorCode).setStatus({ code: SpanStatusCode.ERROR });
  span.end();
}

export function endSpanWithReply(span: Span, { status, payload }: Pick<Reply, "status" | "payload">): void {
  endSpan(span, status === Status.ok ? undefined : (JSON.parse(payload) as { code: string }).code);
}
