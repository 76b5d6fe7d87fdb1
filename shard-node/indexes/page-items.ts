/** An index's row is stored as its item in a page, so that a query only joins rows. docs/stored-format.md has the format. */
import { decodeValue, encodeValue, isDevalueEncoded } from "../../core/codec/value-codec.ts";
import { decodeId } from "../../core/ids.ts";
import type { EntityDefinition } from "../../entity/definition.ts";
import { EncodedReply } from "../handlers/execute-handler.ts";

export const decodeEntityId = ({ placement }: EntityDefinition, idText: string) =>
  decodeId({ id: idText, composite: placement.id !== null });

/** `encodedValue` is the result of `select`. */
export function encodePageItem(definition: EntityDefinition, idText: string, encodedValue: string): string {
  const idJson = JSON.stringify(decodeEntityId(definition, idText));
  if (isDevalueEncoded(encodedValue)) return `[${idJson},${JSON.stringify(encodedValue)}]`;
  return encodedValue === "" ? `{"id":${idJson}}` : `{"id":${idJson},"value":${encodedValue}}`;
}

const isPlainItem = (text: string) => text.startsWith("{");

function decodePageItem(text: string): unknown {
  if (isPlainItem(text)) return JSON.parse(text);
  const [id, encodedValue] = JSON.parse(text) as [unknown, string];
  return { id, value: decodeValue(encodedValue) };
}

/** `cursor` needs no escaping. */
export function encodeIndexPage(itemTexts: string[], cursor?: string): EncodedReply {
  if (itemTexts.every(isPlainItem))
    return new EncodedReply(`{"items":[${itemTexts.join()}]${cursor ? `,"cursor":"${cursor}"` : ""}}`);
  return new EncodedReply(
    encodeValue({ items: itemTexts.map(decodePageItem), ...(cursor && { cursor }) }, "reply"),
  );
}
