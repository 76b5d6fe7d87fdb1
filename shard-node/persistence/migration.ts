import { isPromise } from "node:util/types";
import { encodeValue } from "../../core/codec/value-codec.ts";
import { formatFailure } from "../../core/errors.ts";
import type { Method } from "../../entity/definition.ts";
import type { EntityRecord } from "../../store/records/entity-record.ts";
import { createUnreadableError } from "../../store/unreadable-error.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import {
  createSystemCall,
  EncodedReply,
  executeHandler,
  type HandlerResult,
} from "../handlers/execute-handler.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import { EMPTY_SNAPSHOT } from "../handlers/state-snapshot.ts";

const MIGRATION_METHOD_NAME = "(migrate)";

/** A migration is synchronous, so it cannot wait for admission. It must run in the same tick as the result resolves. */
export async function admitMigration(
  { interceptor, runtime }: HandlerServices,
  entity: EntityIdentity,
): Promise<void> {
  const handler = { entity, method: { name: MIGRATION_METHOD_NAME }, isRedelivered: true, hasEnded: false };
  await interceptor.admitHandler(handler);
  runtime.setImmediate(() => (handler.hasEnded = true));
}

/** Its input is the stored state, and its reply is the migrated state. It is always synchronous. */
function createMigrationMethod({ definition }: EntityIdentity, storedVersion: number): Method {
  const run = (_ctx: unknown, storedState: unknown) => {
    const state = definition.migrate!(storedState, storedVersion);
    if (isPromise(state)) {
      state.catch(() => {});
      throw new Error("migrate must not be async; it must return the new state");
    }
    if (state === undefined) throw new Error("migrate returned undefined; it must return the new state");
    return new EncodedReply(encodeValue(state, "the migrated state"));
  };
  return { name: MIGRATION_METHOD_NAME, kind: "query", schema: undefined, run };
}

/** Returns the record's state at the definition's version. It is stored only by the entity's next write. */
export function migrateState(
  services: HandlerServices,
  entity: EntityIdentity,
  { state, stateVersion: storedVersion }: EntityRecord,
): string | undefined {
  const { version } = entity.definition;
  if (storedVersion === version || (storedVersion < version && state === undefined)) return state;
  const subject = `the record of ${entity.label}`;
  if (storedVersion > version)
    throw createUnreadableError(
      subject,
      `its state is version ${storedVersion} and this node knows version ${version}`,
    );

  const { runtime } = services;
  const call = createSystemCall(entity, createMigrationMethod(entity, storedVersion), state!, runtime.now());
  const result = executeHandler(services, call, EMPTY_SNAPSHOT, runtime.wallNow()) as HandlerResult;
  if (result.outcome === "returned") return result.reply;
  const { message } = (result.error.cause ?? result.error) as { message: string };
  throw createUnreadableError(
    subject,
    `its migration from version ${storedVersion} to ${version} failed: ${formatFailure({ ...result.error, message })}`,
  );
}
