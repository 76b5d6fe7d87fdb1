import { Metadata, type ServiceError, status, type StatusObject } from "@grpc/grpc-js";
import { hasThrownCause, toShardlingError, type ErrorCode, ShardlingError } from "../../core/errors.ts";
import { causeToJson } from "../../core/codec/json.ts";
import { getErrorName } from "../../core/error-stack.ts";
import { exceedsBytes } from "../../core/text.ts";

/** Many gRPC clients drop a response whose trailers exceed 8 KiB, and `details` grows when it is percent-encoded. */
const MAX_DETAILS_LENGTH = 500;
const MAX_CAUSE_BYTES = 2048;
const MAX_NAME_LENGTH = 100;

const GRPC_STATUS_BY_CODE: Record<ErrorCode, status> = {
  rejected: status.FAILED_PRECONDITION,
  invalid_input: status.INVALID_ARGUMENT,
  unknown_type: status.NOT_FOUND,
  unknown_method: status.UNIMPLEMENTED,
  too_large: status.OUT_OF_RANGE,
  overloaded: status.RESOURCE_EXHAUSTED,
  rate_limited: status.RESOURCE_EXHAUSTED,
  unavailable: status.UNAVAILABLE,
  timeout: status.DEADLINE_EXCEEDED,
  cancelled: status.CANCELLED,
  unauthenticated: status.UNAUTHENTICATED,
  forbidden: status.PERMISSION_DENIED,
  unreadable: status.DATA_LOSS,
  quarantined: status.ABORTED,
  purged: status.ALREADY_EXISTS,
  already_applied: status.ALREADY_EXISTS,
  out_of_range: status.OUT_OF_RANGE,
  internal: status.INTERNAL,
};

/** If the whole cause does not fit, its name still tells the caller which error it is. */
function encodeCause(error: ShardlingError): Buffer {
  const json = causeToJson(error);
  if (json !== undefined && !exceedsBytes(json, MAX_CAUSE_BYTES)) return Buffer.from(json);
  return Buffer.from(JSON.stringify({ name: getErrorName(error.cause).slice(0, MAX_NAME_LENGTH) }));
}

export function toGrpcStatus(thrown: unknown): StatusObject {
  const error = toShardlingError(thrown);
  const metadata = new Metadata();
  metadata.set("shardling-code", error.code);
  metadata.set("shardling-applied", error.applied);
  if (error.retryAfterMs !== undefined) metadata.set("shardling-retry-after-ms", String(error.retryAfterMs));
  if (error.errorId !== undefined) metadata.set("shardling-error-id", error.errorId);
  if (hasThrownCause(error) && error.cause !== undefined)
    metadata.set("shardling-cause-bin", encodeCause(error));
  const details = error.message.slice(0, MAX_DETAILS_LENGTH).toWellFormed();
  return { code: GRPC_STATUS_BY_CODE[error.code], details, metadata };
}

/**
 * A retry could apply a command twice, so an unknown outcome is UNKNOWN, which no retry condition of Envoy covers.
 * A negative pushback overrides a gRPC client's own retry policy.
 */
export function toUnaryGrpcStatus(thrown: unknown): StatusObject {
  const error = toShardlingError(thrown);
  const grpcStatus = toGrpcStatus(error);
  if (error.applied === "no") return grpcStatus;
  grpcStatus.metadata.set("grpc-retry-pushback-ms", "-1");
  return { ...grpcStatus, code: status.UNKNOWN };
}

/** `isUnsent` is true only if the request certainly never left this process. */
export function fromGrpcError(error: ServiceError, address: string, isUnsent: boolean): ShardlingError {
  const [code] = error.metadata.get("shardling-code");
  if (code === undefined) {
    const applied = isUnsent ? "no" : "unknown";
    return new ShardlingError("unavailable", `no response from ${address}: ${getFailureReason(error)}`, {
      applied,
    });
  }
  const applied = error.metadata.get("shardling-applied")[0] === "no" ? "no" : "unknown";
  return new ShardlingError(code as ErrorCode, error.details, { applied });
}

/** Extracts the socket error from the text that grpc-js wraps it in. Only messages depend on the result. */
export function getFailureReason({ details }: StatusObject): string {
  return /Last error: (?:Error: )?(.*?)(?: \(\d{4}-.*|\. Resolution note.*)?$/.exec(details)?.[1] ?? details;
}
