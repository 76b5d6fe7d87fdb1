/** Passes an HTTP request to a unary handler, with the call options in its headers. */
import { isUtf8 } from "node:buffer";
import type { IncomingMessage } from "node:http";
import { throwInvalidInput } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { parseMetadata } from "../../rpc/call-metadata.ts";
import { checkTimeout } from "../../rpc/validation.ts";
import { sendJson } from "../../transport/http/responses.ts";
import type { RequestContext } from "../../transport/http/server.ts";
import type { ResponseChannel, UnaryHandler } from "../../transport/network.ts";

/** Adds the options in the request's headers to `fields`, and sends the reply of `handler`. */
export async function handleUnaryRequest<Fields extends object>(
  handler: UnaryHandler<NoInfer<Fields> & ReturnType<typeof parseOptionHeaders>>,
  { request, response, peer }: RequestContext,
  fields: Fields,
): Promise<void> {
  const timeoutMs = parseTimeoutHeader(request);
  const channel: ResponseChannel = {
    socket: request.socket,
    onFinished: (listener) => void response.once("close", listener),
  };
  sendJson(
    response,
    200,
    await handler(Object.assign(fields, parseOptionHeaders(request)), timeoutMs, peer, channel),
  );
}

function parseOptionHeaders(request: IncomingMessage) {
  return {
    idempotencyKey: getHeader(request, "idempotency-key") ?? "",
    user: getHeader(request, "shardling-caller") ?? "",
    // Invalid trace context is ignored, and must not fail the call.
    traceparent: String(request.headers.traceparent ?? ""),
    tracestate: String(request.headers.tracestate ?? ""),
    metadata: parseMetadataHeader(request),
  };
}

export function parseMetadataHeader(request: IncomingMessage): Record<string, string> {
  const json = getHeader(request, "shardling-metadata");
  return json === undefined ? {} : (parseMetadata(json) as Record<string, string>);
}

function parseTimeoutHeader(request: IncomingMessage): number | undefined {
  const text = getHeader(request, "shardling-timeout-ms");
  if (text === undefined) return undefined;
  const timeoutMs = Number(text);
  checkTimeout(Number.isNaN(timeoutMs) ? text : timeoutMs, "the Shardling-Timeout-Ms header");
  return timeoutMs;
}

/** Node.js decodes headers as Latin-1. They are decoded again as UTF-8, so that a key equals the same key from the SDK. */
export function getHeader({ headers }: IncomingMessage, name: string): string | undefined {
  const value = headers[name] as string | undefined;
  if (value === "") throwInvalidInput(`the ${name} header is empty`);
  if (value === undefined) return undefined;
  const bytes = Buffer.from(value, "latin1");
  if (isUtf8(bytes)) return bytes.toString();
  throwInvalidInput(
    `the ${name} header ${quote(value)} is not UTF-8; fetch and some other clients send Latin-1, so use ASCII`,
  );
}
