/** A remote store with random latency. An interceptor decides when a request executes and what its sender receives. */
import { Queue } from "../../../core/collections/queue.ts";
import { putIndividually } from "../../../store/put-group.ts";
import {
  ABSENT,
  type CommitResult,
  type Operation,
  type Revision,
  type Store,
  type WriteResult,
} from "../../../store/store.ts";
import { checkKey, checkListing, checkOperations, checkValue } from "../../../store/validation.ts";
import { createUnknownResult } from "../../../store/write-result.ts";
import { MemoryDatabase } from "../../../testing/memory-store.ts";
import type { SimulatedProcess } from "./simulated-process.ts";
import type { Simulator } from "./simulator.ts";
import type { StoreConnection } from "./timing-model.ts";

export const STORE_TIMEOUT_ERROR = new Error("the simulated store request timed out");

export interface StoreRequest {
  process: SimulatedProcess;
  connection: StoreConnection;
  /** A "notify" request delivers one watch notification. */
  kind: "get" | "peek" | "list" | "put" | "remove" | "notify";
  key: string;
  isWrite: boolean;
  /** Executes the request now. A read may be given a stale `database`. */
  execute(database?: MemoryDatabase): void;
  /** Sends the result of `execute` to the sender. */
  respond(): void;
  /** Gives the sender a timeout. The request can still be executed. */
  timeOut(): void;
}

export type RequestPredicate = (request: StoreRequest) => boolean;
export type RequestHandler = (request: StoreRequest) => unknown;

export interface AcceptedWrite {
  /** Undefined if the test wrote it. */
  process: SimulatedProcess | undefined;
  key: string;
  previousValue: string | undefined;
  value: string | undefined;
}

export function completeRequest(request: StoreRequest, database?: MemoryDatabase): void {
  request.execute(database);
  request.respond();
}

export class SimulatedStore {
  readonly database = new MemoryDatabase();
  /** What its connections report. Only an interceptor makes a listing lag. */
  listingsMayLag = false;
  private readonly writeListeners: ((write: AcceptedWrite) => void)[] = [];
  private readonly interceptors = new Set<{ matches: RequestPredicate; handle: RequestHandler }>();
  private readonly replica = new MemoryDatabase();
  private readonly unreplicatedWrites = new Queue<AcceptedWrite & { acceptedAt: number }>();
  private readonly simulator: Simulator;
  private readonly maxLatencyMs: number;

  constructor(simulator: Simulator, maxLatencyMs: number) {
    this.simulator = simulator;
    this.maxLatencyMs = maxLatencyMs;
  }

  onWrite(listener: (write: AcceptedWrite) => void): void {
    this.writeListeners.push(listener);
  }

  /** Passes each request to the oldest interceptor that matches it. Returns a function that removes this one. */
  addInterceptor(matches: RequestPredicate, handle: RequestHandler): () => void {
    const interceptor = { matches, handle };
    this.interceptors.add(interceptor);
    return () => this.interceptors.delete(interceptor);
  }

  /** Returns a replica that is at most `maxLagMs` behind. It does not change until the next call. */
  getLaggingReplica(maxLagMs: number): MemoryDatabase {
    while ((this.unreplicatedWrites.peek()?.acceptedAt ?? Infinity) <= this.simulator.nowMs - maxLagMs) {
      const { key, value } = this.unreplicatedWrites.shift()!;
      this.replica.write(key, value, this.replica.read(key)?.revision ?? ABSENT);
    }
    return this.replica;
  }

  /** Removes the key if `value` is undefined. */
  write(key: string, value: string | undefined, expected: Revision, process?: SimulatedProcess): WriteResult {
    const previousValue = this.database.read(key)?.value;
    const result = this.database.write(key, value, expected);
    this.simulator.trace?.(
      `${process?.host} writes ${key} at revision ${expected}: ${JSON.stringify(result)} ${value?.slice(0, 400).replace("\n", " ")}`,
    );
    if (result.outcome !== "accepted") return result;
    const write = { process, key, previousValue, value, acceptedAt: this.simulator.nowMs };
    this.unreplicatedWrites.push(write);
    for (const listener of this.writeListeners) listener(write);
    return result;
  }

  /** The listeners see the operations one by one, in order. */
  private commit(operations: readonly Operation[], process: SimulatedProcess): CommitResult {
    const readRevision = ({ key }: Operation) => this.database.read(key)?.revision ?? ABSENT;
    if (operations.some((operation) => readRevision(operation) !== operation.expected))
      return { outcome: "conflict" };
    for (const operation of operations) {
      const { kind, key, expected } = operation;
      if (kind !== "check") this.write(key, kind === "put" ? operation.value : undefined, expected, process);
    }
    return { outcome: "accepted", revisions: operations.map(readRevision) };
  }

  /** Implements only the operations that running nodes and routers use. */
  connect(process: SimulatedProcess, connection: StoreConnection): Store {
    const send = <Result>(
      kind: StoreRequest["kind"],
      key: string,
      operation: (database: MemoryDatabase) => Result,
    ) => this.sendRequest({ process, connection, kind, key }, operation);
    const store: Partial<Store> = {
      get: (key) => send("get", key, (database) => database.read(key)),
      peek: (key) => send("peek", key, (database) => database.read(key)),
      list(prefix, limit, cursor) {
        checkListing(prefix, limit);
        return send("list", prefix, (database) => database.list(prefix, limit, cursor));
      },
      put: (key, value, expected) => {
        checkKey(key);
        checkValue(value);
        return send("put", key, () => this.write(key, value, expected, process));
      },
      putGroup: (group) => putIndividually(store as Store, group),
      // To an interceptor, a commit is a put of its last key.
      commit: (operations) => {
        checkOperations(operations);
        return send("put", operations.at(-1)!.key, () => this.commit(operations, process));
      },
      remove: (key, expected) => send("remove", key, () => this.write(key, undefined, expected, process)),
      watch: (key, notify) =>
        this.database.onWrite((writtenKey) => {
          if (writtenKey === key) void send("notify", key, () => {}).then(notify);
        }),
      async close() {},
    };
    return Object.defineProperty(store as Store, "listingsMayLag", { get: () => this.listingsMayLag });
  }

  private sendRequest<Result>(
    { process, connection, kind, key }: Pick<StoreRequest, "process" | "connection" | "kind" | "key">,
    operation: (database: MemoryDatabase) => Result,
  ): Promise<Result> {
    const { promise, resolve, reject } = Promise.withResolvers<Result>();
    const isWrite = kind === "put" || kind === "remove";
    const deliverToSender = (callback: () => void) => this.addLatency(() => process.dispatchEvent(callback));
    let result: Result;
    const request: StoreRequest = {
      process,
      connection,
      kind,
      key,
      isWrite,
      execute: (database = this.database) => void (result = operation(database)),
      respond: () => deliverToSender(() => resolve(result)),
      timeOut: () =>
        deliverToSender(() => {
          this.simulator.trace?.(`${process.host} times out on ${kind} ${key}`);
          if (isWrite) resolve(createUnknownResult(STORE_TIMEOUT_ERROR) as Result);
          else if (kind !== "notify") reject(STORE_TIMEOUT_ERROR);
        }),
    };
    if (process.isAlive) this.addLatency(() => this.receiveRequest(request));
    return promise;
  }

  private receiveRequest(request: StoreRequest): void {
    for (const { matches, handle } of this.interceptors) if (matches(request)) return void handle(request);
    completeRequest(request);
  }

  private addLatency(callback: () => void): void {
    this.simulator.schedule(this.simulator.random.nextUniform(0.1, 1) * this.maxLatencyMs, callback);
  }
}
