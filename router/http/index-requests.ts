/** Converts the URLs of index queries and entity listings to calls of the index entity, which validates the options. */
import { throwInvalidInput } from "../../core/errors.ts";
import {
  getPartitionId,
  hashIndexKey,
  INDEX_ENTITY_TYPE,
  LIST_ENTITIES,
  QUERY_INDEX,
} from "../../rpc/index-protocol.ts";
import type { RequestContext } from "../../transport/http/server.ts";

export interface HttpCall {
  type: string;
  id: string | Record<string, string>;
  method: string;
  inputJson: string;
}

function parseOption(name: string, text: string): unknown {
  if (name === "limit" && /^\d+$/.test(text)) return Number(text);
  return name === "reverse" && (text === "true" || text === "false") ? text === "true" : text;
}

function encodeOptions(query: URLSearchParams): string {
  return JSON.stringify(
    Object.fromEntries(query.entries().map(([name, text]) => [name, parseOption(name, text)])),
  );
}

export function createIndexQueryCall({
  pathParameters: [type = "", index = ""],
  query,
}: RequestContext): HttpCall {
  const key = query.get("key") ?? throwInvalidInput("the query parameter key is missing");
  const id = getPartitionId(type, index, hashIndexKey(type, index, key));
  return { type: INDEX_ENTITY_TYPE, id, method: QUERY_INDEX, inputJson: encodeOptions(query) };
}

export function createListingCall({ pathParameters: [type = ""], query }: RequestContext): HttpCall {
  return { type: INDEX_ENTITY_TYPE, id: type, method: LIST_ENTITIES, inputJson: encodeOptions(query) };
}
