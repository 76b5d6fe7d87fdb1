import {
  completeRequest,
  type RequestHandler,
  type SimulatedStore,
  type StoreRequest,
} from "./simulated-store.ts";

/** A request matches if it matches every field that is defined. */
export interface RequestFilter extends Partial<Pick<StoreRequest, "connection" | "kind">> {
  host?: string;
  keyPrefix?: string;
}

function matchesFilter(request: StoreRequest, { host, connection, kind, keyPrefix }: RequestFilter): boolean {
  return (
    (host === undefined || host === request.process.host) &&
    (connection === undefined || connection === request.connection) &&
    (kind === undefined || kind === request.kind) &&
    request.key.startsWith(keyPrefix ?? "")
  );
}

/** Lets a test script the order in which store requests execute and are answered. */
export class StoreInterceptor {
  private readonly store: SimulatedStore;

  constructor(store: SimulatedStore) {
    this.store = store;
  }

  /** Passes matching requests to `handle` instead of executing them. Returns a function that stops doing so. */
  handleRequests(filter: RequestFilter, handle: RequestHandler): () => void {
    return this.store.addInterceptor((request) => matchesFilter(request, filter), handle);
  }

  /** Resolves to the next matching request, before it is executed. */
  captureNextRequest(filter: RequestFilter): Promise<StoreRequest> {
    const { promise, resolve } = Promise.withResolvers<StoreRequest>();
    const stopHandling = this.handleRequests(filter, (request) => {
      stopHandling();
      resolve(request);
    });
    return promise;
  }

  /** Queues matching requests. Returns a function that completes them and stops queueing. */
  blockRequests(filter: RequestFilter): () => void {
    const blockedRequests: StoreRequest[] = [];
    const stopHandling = this.handleRequests(filter, (request) => blockedRequests.push(request));
    return () => {
      stopHandling();
      for (const request of blockedRequests.splice(0)) completeRequest(request);
    };
  }
}
