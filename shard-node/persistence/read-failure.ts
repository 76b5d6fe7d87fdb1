import { getErrorMessage, isUnreadableError } from "../../core/errors.ts";
import type { Reply } from "../../proto/frames.ts";
import { createRefusedReply, createRetryReply } from "../../rpc/replies.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { RateLimitedLog } from "../node/rate-limited-log.ts";

/** Returns the reply for a failed read of the entity's record or dedup entries, and logs the failure if it is permanent. */
export function reportReadFailure(entityLog: RateLimitedLog, entity: EntityIdentity, error: unknown): Reply {
  if (!isUnreadableError(error))
    return createRetryReply(`the record of ${entity.label} could not be read: ${getErrorMessage(error)}`);
  entityLog.write("error", entity, {}, error.message);
  return createRefusedReply(error);
}
