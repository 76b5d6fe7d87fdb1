/**
 * The stream's messages in row form. shardling.proto documents each field. These objects are passed to protobufjs as
 * they are, so their property names must match the schema.
 */
import { shardling } from "#wire";

const { v1 } = shardling;

export type MessageFields<Message> = Required<Omit<Message, "$unknowns">>;
type Row<Table> = {
  [Name in Exclude<keyof MessageFields<Table>, "kinds" | "kind">]: Table[Name] extends (infer Cell)[]
    ? Cell
    : never;
};

export type CallKind = MessageFields<shardling.v1.CallKind>;
export type ReplyKind = MessageFields<shardling.v1.ReplyKind>;
export type Call = CallKind & Row<shardling.v1.Calls>;
export type Reply = ReplyKind & Row<shardling.v1.Replies>;
export type Frame = Omit<shardling.v1.Frame, "$unknowns" | "calls" | "replies"> & {
  calls: Call[];
  replies: Reply[];
};

export type Status = shardling.v1.Status;
export const Status = {
  ok: v1.Status.STATUS_OK,
  failed: v1.Status.STATUS_FAILED,
  refused: v1.Status.STATUS_REFUSED,
  retry: v1.Status.STATUS_RETRY,
  lost: v1.Status.STATUS_LOST,
} as const;

/** Estimates the bytes of `call` in memory or on the wire. It counts UTF-16 code units, so UTF-8 can take 3 times as many. */
export function estimateCallSize(call: Call): number {
  return 128 + call.id.length + call.input.length + call.idempotencyKey.length + call.metadata.length;
}
