import type { ServerResponse } from "node:http";
import { toShardlingError, type ErrorCode } from "../../core/errors.ts";
import { causeToJson } from "../../core/codec/json.ts";

const HTTP_STATUS_BY_CODE: Record<ErrorCode, number> = {
  invalid_input: 400,
  unauthenticated: 401,
  forbidden: 403,
  unknown_type: 404,
  unknown_method: 404,
  too_large: 413,
  rejected: 422,
  rate_limited: 429,
  internal: 500,
  unreadable: 500,
  overloaded: 503,
  unavailable: 503,
  quarantined: 503,
  purged: 410,
  already_applied: 410,
  out_of_range: 410,
  cancelled: 503,
  timeout: 504,
};

/**
 * Failed Dependency, for a request that may have taken effect. The retry policies of nginx, Envoy and HTTP clients
 * cover 5xx, 403, 404, 408, 409 and 429, and a retry could apply a command twice.
 */
const UNKNOWN_OUTCOME_STATUS = 424;

export function errorToJson(thrown: unknown): string {
  const error = toShardlingError(thrown);
  const { code, message, applied, retryAfterMs, errorId, handlerStack } = error;
  const cause = JSON.parse(causeToJson(error) ?? "null") as unknown;
  return JSON.stringify({
    error: { code, message, applied, retryAfterMs, cause: cause ?? undefined, errorId, handlerStack },
  });
}

export function sendJson(response: ServerResponse, status: number, json: string): void {
  // Without `writeHead`, Node.js sets Content-Length and sends 1 write instead of using chunked encoding.
  response.statusCode = status;
  response
    .setHeader("content-type", "application/json")
    .setHeader("cache-control", "no-store")
    .end(`${json}\n`);
}

export function sendError(response: ServerResponse, thrown: unknown, status?: number): void {
  if (response.headersSent) return void response.end();
  const { code, applied, retryAfterMs } = toShardlingError(thrown);
  if (applied === "unknown" && response.req.method === "POST")
    return sendJson(response, UNKNOWN_OUTCOME_STATUS, errorToJson(thrown));
  if (retryAfterMs !== undefined) response.setHeader("retry-after", Math.ceil(retryAfterMs / 1000));
  if (code === "unauthenticated") response.setHeader("www-authenticate", "Bearer");
  sendJson(response, status ?? HTTP_STATUS_BY_CODE[code], errorToJson(thrown));
}
