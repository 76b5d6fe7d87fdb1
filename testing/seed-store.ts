import { encodeValue } from "../core/codec/value-codec.ts";
import { describeValue } from "../core/describe-value.ts";
import { throwInvalidInput } from "../core/errors.ts";
import { encodeId, formatEntityLabel } from "../core/ids.ts";
import { isEntityDefinition } from "../entity/definition.ts";
import { parseId } from "../placement/type-catalog.ts";
import { encodeEntityRecord } from "../store/records/entity-record.ts";
import { getEntityPath, RECORD_PREFIX } from "../store/records/keys.ts";
import { ABSENT } from "../store/store.ts";
import type { MemoryDatabase } from "./memory-store.ts";
import type { SeededEntity } from "./types.ts";

/** Writes each entity's record as a node with its `version` would have. */
export function seedStore(database: MemoryDatabase, seed: readonly SeededEntity[]): void {
  for (const [index, { definition, id, state, version }] of seed.entries()) {
    const subject = `seed[${index}]`;
    if (!isEntityDefinition(definition))
      throwInvalidInput(
        `${subject}.definition must be what defineEntity returned; got ${describeValue(definition)}`,
      );
    const { name, durable, version: currentVersion } = definition;
    if (!durable) throwInvalidInput(`${subject}.definition (${name}) is volatile, so it has no stored state`);
    if (version !== undefined && !(Number.isSafeInteger(version) && version >= 1))
      throwInvalidInput(`${subject}.version must be an integer of at least 1; got ${describeValue(version)}`);
    const encodedId = encodeId(id);
    parseId(name, definition.placement, encodedId);
    const fields = {
      writeId: "seed",
      stateVersion: version ?? currentVersion,
      state: encodeValue(state, `${subject}.state`),
      spilledUntil: 0,
    };
    const key = RECORD_PREFIX + getEntityPath(name, encodedId.id);
    if (database.read(key)) throwInvalidInput(`${subject} repeats ${formatEntityLabel(name, encodedId)}`);
    database.write(key, encodeEntityRecord(encodedId.id, fields, "[]"), ABSENT);
  }
}
