import { createCallTarget } from "../rpc/client/entity-proxy.ts";
import {
  type CollectionPage,
  type CollectionPageRequest,
  READ_COLLECTION_PAGE,
} from "../rpc/system-methods.ts";
import { type AdminContext, readCurrentTable } from "./context.ts";
import { toDisplayValue } from "./display-value.ts";
import {
  type EntityInput,
  parseBoolean,
  parseEntity,
  parsePositiveInteger,
  parseString,
} from "./parse-input.ts";
import { callSystemMethodForText } from "./pending-records.ts";

const MAX_PAGE_SIZE = 1000;

/** Reads 1 page through the entity's node, which activates the entity. Large entries make a page shorter than `limit`. */
export async function readCollection(
  context: AdminContext,
  input: EntityInput & Pick<CollectionPageRequest, "name" | "start"> & { reverse?: boolean; limit?: number },
) {
  const { type, id } = parseEntity(await readCurrentTable(context), input);
  const request: CollectionPageRequest = {
    name: parseString(input.name, "name"),
    start: input.start,
    reverse: parseBoolean(input.reverse, "reverse"),
    limit: parsePositiveInteger(input.limit ?? 100, "limit", MAX_PAGE_SIZE),
  };
  const reply = await callSystemMethodForText(
    context,
    createCallTarget(type, id),
    READ_COLLECTION_PAGE,
    request,
  );
  const { entries, nextStart } = JSON.parse(reply) as CollectionPage;
  return { entries: entries.map(([key, value]) => ({ key, value: toDisplayValue(value) })), nextStart };
}
