/**
 * Scans the messages that match a filter in sequence order. A key that is rewritten moves ahead of the scan, and is
 * returned again.
 *
 * Batches come from any replica. A lagging replica has no wrong message, but it cannot determine the end of the scan.
 * That needs the leader's last matching sequence, read after every earlier batch.
 */
import type { StreamApi } from "./jetstream-api.ts";
import type { StreamMessage } from "./jetstream-protocol.ts";

export interface ScanResult {
  messages: StreamMessage[];
  isComplete: boolean;
}

export type ScanMessages = (
  stream: StreamApi,
  filter: string,
  startSequence: number,
  limit: number,
) => Promise<ScanResult>;

const MAX_BATCH_SIZE = 1000;

export async function scanReplica(
  stream: StreamApi,
  filter: string,
  startSequence: number,
  limit: number,
): Promise<ScanResult> {
  const firstBatch = await stream.readBatch(filter, startSequence, Math.min(limit, MAX_BATCH_SIZE));
  if (firstBatch.isTruncated) return { messages: firstBatch.messages, isComplete: false };
  const scannedSequence = firstBatch.messages.at(-1)?.sequence ?? startSequence - 1;
  const lastSequence = (await stream.readLastMessage(filter))?.sequence ?? 0;
  if (scannedSequence >= lastSequence) return { messages: firstBatch.messages, isComplete: true };

  const remainingCount = Math.min(limit - firstBatch.messages.length, MAX_BATCH_SIZE);
  const secondBatch = await stream.readBatch(filter, scannedSequence + 1, remainingCount);
  const messages = [...firstBatch.messages, ...secondBatch.messages];
  // A replica that keeps lagging must not block the scan.
  if (messages.length === 0) return scanLeader(stream, filter, startSequence);
  return { messages, isComplete: !secondBatch.isTruncated && messages.at(-1)!.sequence >= lastSequence };
}

/** Reads 1 message per request. It is the only way to scan a stream without `allow_direct`. */
export async function scanLeader(
  stream: StreamApi,
  filter: string,
  startSequence: number,
): Promise<ScanResult> {
  const message = await stream.readNextMessage(filter, startSequence);
  return { messages: message ? [message] : [], isComplete: !message };
}
