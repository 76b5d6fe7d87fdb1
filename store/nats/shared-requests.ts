/**
 * Keeps 1 request per key in flight. The callers that arrive meanwhile share the next one, never the one in flight,
 * whose result may predate their call. So a linearizable request stays linearizable.
 */
export class SharedRequests<Result> {
  private readonly sendRequest: (key: string) => Promise<Result>;
  /** Has each key with a request in flight. The value is set once a caller waits for the next request. */
  private readonly nextByKey = new Map<string, PromiseWithResolvers<Result> | undefined>();

  constructor(sendRequest: (key: string) => Promise<Result>) {
    this.sendRequest = sendRequest;
  }

  getResult(key: string): Promise<Result> {
    if (!this.nextByKey.has(key)) return this.startRequest(key);
    const next = this.nextByKey.get(key) ?? Promise.withResolvers<Result>();
    this.nextByKey.set(key, next);
    return next.promise;
  }

  private async startRequest(key: string): Promise<Result> {
    this.nextByKey.set(key, undefined);
    try {
      return await this.sendRequest(key);
    } finally {
      const next = this.nextByKey.get(key);
      if (next) next.resolve(this.startRequest(key));
      else this.nextByKey.delete(key);
    }
  }
}
