/**
 * Shared memory that names the handler that is on the CPU, so that the watchdog can read it whatever the node's thread
 * is doing. The run id is a sequence lock: it is 0 while the names change, and a reader checks it before and after.
 */
import type { HandlerIdentity } from "../../cluster/quarantine.ts";

const RUN_ID = 0;
const NODE_NUMBER = 1;
const IS_COMPOSITE = 2;
const TYPE_OFFSET = 3;
const METHOD_OFFSET = 4;
const HEADER_BYTES = 20;
/** Each name is a length followed by UTF-16 code units. An id, as JSON with escapes, is the longest. */
const NAME_CAPACITY = 16_384;
/** The id comes first. The names of types and methods follow it, and stay until this offset is passed. */
const MAX_NAME_OFFSET = 2 * NAME_CAPACITY;
const BUFFER_BYTES = HEADER_BYTES + 2 * (MAX_NAME_OFFSET + 2 * NAME_CAPACITY);

export interface SlotContent {
  /** Positive. Distinguishes the runs of a handler. */
  readonly runId: number;
  readonly node: { readonly number: number };
  readonly entity: { readonly definition: { name: string }; readonly idText: string; readonly id: unknown };
  readonly method: string;
}

export interface SampledRun {
  runId: number;
  nodeNumber: number;
  handler: HandlerIdentity;
}

export class HandlerSlot {
  readonly buffer: SharedArrayBuffer;
  /** The argument of the last `write`. */
  content: SlotContent | undefined;
  private readonly header: Int32Array;
  private readonly names: Uint16Array;
  private readonly offsetsByName = new Map<string, number>();
  private nextOffset = NAME_CAPACITY;
  /** What the header refers to. Consecutive runs often share them. */
  private definition: SlotContent["entity"]["definition"] | undefined;
  private method: string | undefined;
  private entity: SlotContent["entity"] | undefined;

  constructor(buffer = new SharedArrayBuffer(BUFFER_BYTES)) {
    this.buffer = buffer;
    this.header = new Int32Array(buffer, 0, HEADER_BYTES / 4);
    this.names = new Uint16Array(buffer, HEADER_BYTES);
  }

  /** Undefined means that no handler is running. */
  write(content: SlotContent | undefined): void {
    if (content === this.content) return;
    const { header } = this;
    if (this.content) Atomics.store(header, RUN_ID, 0);
    this.content = content;
    if (!content) return;
    const { entity, method } = content;
    if (entity.definition !== this.definition || method !== this.method)
      this.selectNames(entity.definition, method);
    if (entity !== this.entity) this.writeName(0, (this.entity = entity).idText);
    header[NODE_NUMBER] = content.node.number;
    header[IS_COMPOSITE] = typeof entity.id === "string" ? 0 : 1;
    Atomics.store(header, RUN_ID, content.runId);
  }

  /** For another thread. Returns undefined if no handler is running, or if it changed during the read. */
  read(): SampledRun | undefined {
    const { header } = this;
    const runId = Atomics.load(header, RUN_ID);
    if (runId === 0) return undefined;
    const nodeNumber = header[NODE_NUMBER]!;
    const handler = {
      type: this.readName(header[TYPE_OFFSET]!),
      id: this.readName(0),
      composite: header[IS_COMPOSITE] === 1,
      method: this.readName(header[METHOD_OFFSET]!),
    };
    return Atomics.load(header, RUN_ID) === runId ? { runId, nodeNumber, handler } : undefined;
  }

  private selectNames(definition: { name: string }, method: string): void {
    if (this.nextOffset > MAX_NAME_OFFSET) {
      this.offsetsByName.clear();
      this.nextOffset = NAME_CAPACITY;
    }
    this.header[TYPE_OFFSET] = this.getOrAddName((this.definition = definition).name);
    this.header[METHOD_OFFSET] = this.getOrAddName((this.method = method));
  }

  private getOrAddName(name: string): number {
    let offset = this.offsetsByName.get(name);
    if (offset !== undefined) return offset;
    this.offsetsByName.set(name, (offset = this.nextOffset));
    this.nextOffset += this.writeName(offset, name);
    return offset;
  }

  /** Returns the number of units written. */
  private writeName(offset: number, name: string): number {
    const { names } = this;
    const length = (names[offset] = Math.min(name.length, NAME_CAPACITY - 1));
    for (let index = 0; index < length; index++) names[offset + 1 + index] = name.charCodeAt(index);
    return length + 1;
  }

  private readName(offset: number): string {
    return String.fromCharCode(...this.names.subarray(offset + 1, offset + 1 + this.names[offset]!));
  }
}
