import type { Failure } from "../../core/errors.ts";
import type { SendFailure } from "../../entity/context.ts";

/** Returns the `error` that a handler gets for a failed send or task. */
export function toReportedError({ code, message, cause, errorId }: Failure): SendFailure["error"] {
  return { code, message, ...(cause !== undefined && { cause }), ...(errorId && { errorId }) };
}
