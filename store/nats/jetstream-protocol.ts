/** The wire format of the JetStream API: request headers, response bodies and error codes. */
import { headers, type MsgHdrs } from "@nats-io/transport-node";
import { ShardlingError } from "../../core/errors.ts";
import { systemRuntime } from "../../core/runtime.ts";
import type { OutgoingMessage } from "./request-multiplexer.ts";

export const NO_MESSAGE_FOUND = 10037;
export const STREAM_NOT_FOUND = 10059;
const WRONG_LAST_SEQUENCE = 10071;
/** An earlier conditional message for the subject is not committed yet. */
const WRITE_IN_PROGRESS_CODES = new Set([10158, 10164]);
/** The server stored no message of the batch: it abandoned the batch, or has too many open. */
const BATCH_DROPPED_CODES = new Set([10176, 10210]);

export interface StreamMessage {
  subject: string;
  sequence: number;
  data: Buffer;
}

/**
 * Replaces the messages of `subject` if the last message of `checkedSubject` has `expectedSequence`. The sequence 0
 * means that there is no message.
 */
export interface ConditionalMessage {
  subject: string;
  data: Uint8Array;
  checkedSubject: string;
  expectedSequence: number;
}

/** `actualSequence` is the server's last sequence for a subject whose condition failed. If undefined, retry. */
export type PublishResult =
  { sequence: number } | { sequence?: undefined; actualSequence: number | undefined; retryReason?: string };

export interface StreamConfig extends Record<string, unknown> {
  num_replicas: number;
}

export interface StreamInfo {
  config: StreamConfig;
  state: { bytes: number; last_seq: number; subjects?: Record<string, number> };
  cluster?: { leader?: string };
  /** The number of subjects that match the request's `subjects_filter`. */
  total?: number;
}

export interface ApiResponse {
  error?: { code: number; err_code: number; description: string };
}

export interface PublishResponse extends ApiResponse {
  seq: number;
}

interface MessageResponse extends ApiResponse {
  message: { subject: string; seq: number; data?: string };
}

export class JetStreamError extends Error {
  readonly errorCode: number;

  constructor(errorCode: number, message: string) {
    super(message);
    this.errorCode = errorCode;
  }
}

export class NoRespondersError extends ShardlingError {
  constructor() {
    super(
      "unavailable",
      "JetStream is not responding; it may be electing a leader or, if this persists, have stopped the stream after a " +
        "file error such as a full disk, which needs a restart of nats-server",
    );
  }
}

export function hasErrorCode(error: unknown, code: number): boolean {
  return error instanceof JetStreamError && error.errorCode === code;
}

/** Returns `response`, or throws its error. */
export function checkResponse<Response extends ApiResponse>(response: Response): Response {
  const { error } = response;
  if (error) throw new JetStreamError(error.err_code, `JetStream: ${error.description}`);
  return response;
}

export function encodeConditionalMessage(
  message: ConditionalMessage,
  allowsRollup: boolean,
): OutgoingMessage & { headers: MsgHdrs } {
  const { subject, data, checkedSubject, expectedSequence } = message;
  const conditions = headers();
  conditions.set("Nats-Expected-Last-Subject-Sequence", String(expectedSequence));
  const isCheck = checkedSubject !== subject;
  if (isCheck) conditions.set("Nats-Expected-Last-Subject-Sequence-Subject", checkedSubject);
  if (allowsRollup && (isCheck || expectedSequence > 0)) conditions.set("Nats-Rollup", "sub");
  return { subject, data, headers: conditions };
}

export function encodeAtomicBatch(messages: ConditionalMessage[]): OutgoingMessage[] {
  const batchId = systemRuntime.createUniqueId();
  const seenSubjects = new Set<string>();
  return messages.map((message, index) => {
    // The server allows a rollup only on a batch's first message to a subject.
    const encoded = encodeConditionalMessage(message, !seenSubjects.has(message.subject));
    seenSubjects.add(message.subject);
    encoded.headers.set("Nats-Batch-Id", batchId);
    encoded.headers.set("Nats-Batch-Sequence", String(index + 1));
    if (index === messages.length - 1) encoded.headers.set("Nats-Batch-Commit", "1");
    return encoded;
  });
}

export function decodePublishResult(response: PublishResponse): PublishResult {
  const { error } = response;
  if (error?.err_code === WRONG_LAST_SEQUENCE)
    return { actualSequence: Number(/\d+$/.exec(error.description)?.[0] ?? 0) };
  if (error && WRITE_IN_PROGRESS_CODES.has(error.err_code)) return { actualSequence: undefined };
  if (error && BATCH_DROPPED_CODES.has(error.err_code)) {
    const retryReason = `JetStream: ${error.description}; the stream may have 50 atomic batches open, or its disk may be full`;
    return { actualSequence: undefined, retryReason };
  }
  return { sequence: checkResponse(response).seq };
}

export function decodeMessageResponse(response: MessageResponse): StreamMessage | undefined {
  if (response.error?.err_code === NO_MESSAGE_FOUND) return undefined;
  const { subject, seq, data = "" } = checkResponse(response).message;
  return { subject, sequence: seq, data: Buffer.from(data, "base64") };
}
