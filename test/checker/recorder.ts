import { deflateRawSync, inflateRawSync } from "node:zlib";
import { decodeValue, encodeValue } from "../../core/codec/value-codec.ts";
import { ShardlingError } from "../../core/errors.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { Operation } from "./history.ts";

const OPERATIONS_PER_BLOCK = 64;

/** One key's operations, with 1 encoded value per line. Compressed blocks keep millions of them off the heap. */
interface KeyLog<Input, Output> {
  blocks: Buffer[];
  lines: string[];
  inFlight: Set<Operation<Input, Output>>;
}

/**
 * Records calls as a history. Their order comes from a logical clock, because many calls can share one simulated
 * time and would then appear concurrent. All callers of a key must therefore share one recorder.
 */
export class HistoryRecorder<Input, Output> {
  /** Finished calls by outcome, so that a run can assert that it made progress. */
  readonly counts = { ok: 0, failed: 0, unknown: 0 };
  readonly #logs = new Map<string, KeyLog<Input, Output>>();
  readonly #clock: Pick<Runtime, "now">;
  readonly #getRejectionReply: (cause: unknown) => Output | undefined;
  #logicalTime = 0;

  /** `clock` is used only in explanations. A rejection for which `getRejectionReply` returns a reply counts as "ok". */
  constructor(
    clock: Pick<Runtime, "now">,
    getRejectionReply: (cause: unknown) => Output | undefined = () => undefined,
  ) {
    this.#clock = clock;
    this.#getRejectionReply = getRejectionReply;
  }

  /** Runs `call`. An error other than ShardlingError is a bug: it is rethrown, and the outcome stays unknown. */
  async recordCall(
    key: string,
    input: Input,
    call: () => Promise<Output>,
    idempotencyKey?: string,
  ): Promise<Operation<Input, Output> & { error?: ShardlingError }> {
    const log = this.#getLog(key);
    const startMs = Math.round(this.#clock.now());
    const invocation = {
      input,
      start: this.#logicalTime++,
      ...(idempotencyKey !== undefined && { idempotencyKey }),
    };
    const inFlight = { ...invocation, outcome: "unknown", note: `from ${startMs} ms` } as const;
    log.inFlight.add(inFlight);

    const finishOperation = (
      result: { outcome: "ok"; output: Output } | { outcome: "failed" | "unknown" },
      code = "",
    ) => {
      const note = `${startMs} to ${Math.round(this.#clock.now())} ms${code && `, ${code}`}`;
      const operation = { ...invocation, ...result, end: this.#logicalTime++, note };
      this.#appendOperation(log, operation);
      log.inFlight.delete(inFlight);
      return operation;
    };
    let output: Output;
    try {
      output = await call();
    } catch (error) {
      if (!(error instanceof ShardlingError)) throw error;
      const reply = error.code === "rejected" ? this.#getRejectionReply(error.cause) : undefined;
      if (reply !== undefined)
        return { ...finishOperation({ outcome: "ok", output: reply }, error.code), error };
      return {
        ...finishOperation({ outcome: error.applied === "no" ? "failed" : "unknown" }, error.code),
        error,
      };
    }
    // Outside the try: a reply that cannot be encoded must not be recorded as a failed call.
    return finishOperation({ outcome: "ok", output });
  }

  /** Decompresses one key at a time, so no call may run during the iteration. Calls in flight are unknown. */
  *readHistory(): Generator<[string, Operation<Input, Output>[]]> {
    for (const [key, { blocks, lines, inFlight }] of this.#logs) {
      const compressedLines = blocks.flatMap((block) => inflateRawSync(block).toString().split("\n"));
      const finished = [...compressedLines, ...lines].map(
        (line) => decodeValue(line) as Operation<Input, Output>,
      );
      yield [key, [...finished, ...inFlight]];
    }
  }

  #getLog(key: string): KeyLog<Input, Output> {
    return this.#logs.getOrInsertComputed(key, () => ({ blocks: [], lines: [], inFlight: new Set() }));
  }

  #appendOperation(log: KeyLog<Input, Output>, operation: Operation<Input, Output>): void {
    log.lines.push(encodeValue(operation, "operation"));
    this.counts[operation.outcome]++;
    if (log.lines.length < OPERATIONS_PER_BLOCK) return;
    // Copied, because zlib returns a slice that would keep its whole 16 KiB buffer alive.
    log.blocks.push(Buffer.from(deflateRawSync(log.lines.join("\n"), { level: 1 })));
    log.lines = [];
  }
}
