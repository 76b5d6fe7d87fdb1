/** The JetStream requests for one stream. */
import type { Msg, MsgHdrs } from "@nats-io/transport-node";
import type { Connection } from "./connection.ts";
import {
  type ApiResponse,
  checkResponse,
  type ConditionalMessage,
  decodeMessageResponse,
  decodePublishResult,
  encodeAtomicBatch,
  encodeConditionalMessage,
  NoRespondersError,
  type PublishResponse,
  type PublishResult,
  type StreamInfo,
  type StreamMessage,
} from "./jetstream-protocol.ts";
import type { OutgoingMessage } from "./request-multiplexer.ts";

const STATUS_END_OF_BATCH = 204;
const STATUS_NO_MESSAGES = 404;
/** Both the status of "no responders" and the API's code for "service unavailable". */
const STATUS_UNAVAILABLE = 503;
const MAX_READ_BATCH_BYTES = 1024 * 1024;
/** Counted for each message of an atomic batch, which bounds the messages in flight and extends their timeout. */
const MESSAGE_OVERHEAD_BYTES = 1024;
/** The server sorts the subjects that it counts, which takes seconds for 1,000,000. This extends the timeout by 12.8 s. */
const SUBJECT_COUNT_COST_BYTES = 32 * 1024 * 1024;

interface MessageBatch {
  messages: StreamMessage[];
  /** Whether a count or size limit may have ended the batch. */
  isTruncated: boolean;
}

const encodeJson = (body: object) => Buffer.from(JSON.stringify(body));
const decodeSequence = (response: PublishResponse) => checkResponse(response).seq;

export class StreamApi {
  readonly name: string;
  private readonly connection: Connection;

  constructor(connection: Connection, name: string) {
    this.connection = connection;
    this.name = name;
  }

  get isConnected(): boolean {
    return this.connection.isConnected;
  }

  /** Stores all of `messages` or none. An accepted result has the sequence of the last. */
  publishConditionally(messages: ConditionalMessage[]): Promise<PublishResult> {
    const encoded =
      messages.length === 1 ? [encodeConditionalMessage(messages[0]!, true)] : encodeAtomicBatch(messages);
    const { subject, data, headers } = encoded.pop()!;
    const extraBytes = encoded.reduce(
      (sum, message) => sum + message.data.length + MESSAGE_OVERHEAD_BYTES,
      0,
    );
    return this.sendRequest(subject, data, headers, extraBytes, decodePublishResult, encoded);
  }

  /** Returns the message's sequence. */
  appendMessage(subject: string, data: Uint8Array, headers?: MsgHdrs): Promise<number> {
    return this.sendRequest(subject, data, headers, 0, decodeSequence);
  }

  readInfo(): Promise<StreamInfo> {
    return this.callStreamApi("STREAM.INFO");
  }

  /** Returns a page of up to 100,000 subjects from the leader's subject index, in sorted order. */
  async listSubjects(filter: string, offset: number): Promise<string[]> {
    const body = { subjects_filter: filter, offset };
    const { state } = await this.callStreamApi<StreamInfo>("STREAM.INFO", body, SUBJECT_COUNT_COST_BYTES);
    return Object.keys(state.subjects ?? {});
  }

  /** Reads the leader's subject index. Rejects if the responding server has not reached `minSequence`. */
  async countSubjects(filter: string, minSequence = 0): Promise<number> {
    // An offset past the end returns the total without the subjects.
    const body = { subjects_filter: filter, offset: 2 ** 31 - 1 };
    const costBytes = filter.endsWith(">") ? SUBJECT_COUNT_COST_BYTES : 0;
    const { state, total = 0 } = await this.callStreamApi<StreamInfo>("STREAM.INFO", body, costBytes);
    if (state.last_seq < minSequence) throw new NoRespondersError();
    return total;
  }

  /** Deletes the matching messages below `endSequence`. It only frees storage, so a failure is ignored. */
  async purgeMessages(filter: string, endSequence?: number): Promise<void> {
    // The server interprets a bound of 0 or 1 as no bound.
    if (endSequence === undefined || endSequence > 1)
      await this.callStreamApi("STREAM.PURGE", { filter, seq: endSequence }).catch(() => {});
  }

  /** Reads from the leader. */
  readLastMessage(filter: string, expectedBytes = 0): Promise<StreamMessage | undefined> {
    return this.readMessage({ last_by_subj: filter }, expectedBytes);
  }

  /** Reads from the leader. */
  readNextMessage(filter: string, startSequence: number): Promise<StreamMessage | undefined> {
    return this.readMessage({ seq: startSequence, next_by_subj: filter }, 0);
  }

  /** Reads from any replica, which may lag. */
  readBatch(filter: string, startSequence: number, limit: number): Promise<MessageBatch> {
    const messages: StreamMessage[] = [];
    return new Promise((resolve, reject) => {
      const onReply = (reply: Msg): boolean => {
        const headers = reply.headers!;
        if (headers.code === 0) {
          const sequence = Number(headers.get("Nats-Sequence"));
          messages.push({ subject: headers.get("Nats-Subject"), sequence, data: Buffer.from(reply.data) });
          return true;
        }
        if (headers.code === STATUS_UNAVAILABLE) throw new NoRespondersError();
        if (headers.code !== STATUS_END_OF_BATCH && headers.code !== STATUS_NO_MESSAGES)
          throw new Error(headers.description);
        // The server's count of pending messages is taken before the batch, so concurrent writes invalidate it.
        // Its byte limit includes headers, hence the margin.
        const totalBytes = messages.reduce((sum, { data, subject }) => sum + data.length + subject.length, 0);
        resolve({
          messages,
          isTruncated: messages.length === limit || totalBytes >= MAX_READ_BATCH_BYTES / 4,
        });
        return false;
      };
      const body = {
        seq: startSequence,
        next_by_subj: filter,
        batch: limit,
        max_bytes: MAX_READ_BATCH_BYTES,
      };
      this.connection.sendRequest({
        subject: this.getApiSubject("DIRECT.GET"),
        data: encodeJson(body),
        estimatedBytes: MAX_READ_BATCH_BYTES / 4,
        onReply,
        onFailure: reject,
      });
    });
  }

  callStreamApi<Body>(operation: string, body: object = {}, responseBytes = 0): Promise<Body> {
    const subject = this.getApiSubject(operation);
    return this.sendRequest(
      subject,
      encodeJson(body),
      undefined,
      responseBytes,
      checkResponse<Body & ApiResponse>,
    );
  }

  callAccountApi<Body>(operation: string): Promise<Body> {
    return this.sendRequest(
      `$JS.API.${operation}`,
      new Uint8Array(),
      undefined,
      0,
      checkResponse<Body & ApiResponse>,
    );
  }

  private getApiSubject(operation: string): string {
    return `$JS.API.${operation}.${this.name}`;
  }

  private readMessage(query: object, expectedBytes: number): Promise<StreamMessage | undefined> {
    const subject = this.getApiSubject("STREAM.MSG.GET");
    return this.sendRequest(subject, encodeJson(query), undefined, expectedBytes, decodeMessageResponse);
  }

  private sendRequest<Response extends ApiResponse, Result>(
    subject: string,
    data: Uint8Array,
    headers: MsgHdrs | undefined,
    extraBytes: number,
    decodeResponse: (response: Response) => Result,
    precedingMessages?: OutgoingMessage[],
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      const onReply = (reply: Msg): boolean => {
        const response = reply.data.length === 0 ? undefined : reply.json<Response>();
        this.connection.recordJetStreamAvailability(
          response !== undefined && response.error?.code !== STATUS_UNAVAILABLE,
        );
        if (!response) throw new NoRespondersError();
        resolve(decodeResponse(response));
        return false;
      };
      this.connection.sendRequest({
        subject,
        data,
        headers,
        precedingMessages,
        estimatedBytes: data.length + extraBytes,
        onReply,
        onFailure: reject,
      });
    });
  }
}
