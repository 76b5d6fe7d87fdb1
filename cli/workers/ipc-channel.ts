/** Remote calls in both directions between a supervisor and 1 worker. */
import type { EventEmitter } from "node:events";
import { getErrorMessage } from "../../core/errors.ts";

type Methods<Api> = Record<keyof Api, (input: any) => unknown>;

/** The key distinguishes these from the messages of a user's module. */
interface Envelope {
  shardling?:
    | { kind: "request"; id: number; method: string; input: unknown }
    | { kind: "response"; id: number; result?: unknown; error?: string };
}

interface IpcPort extends EventEmitter {
  send?(message: Envelope, callback: (error: Error | null) => void): unknown;
}

export type RemoteCaller<Api extends Methods<Api>> = <Name extends keyof Api & string>(
  method: Name,
  ...input: Parameters<Api[Name]>
) => Promise<Awaited<ReturnType<Api[Name]>>>;

/** Serves `localMethods`, and returns a function that calls the other process. A call rejects if the channel closes. */
export function openIpcChannel<Remote extends Methods<Remote>>(
  port: IpcPort,
  localMethods: object,
): RemoteCaller<Remote> {
  const pendingCalls = new Map<number, PromiseWithResolvers<any>>();
  let lastId = 0;
  const handleRequest = async (id: number, method: string, input: unknown) => {
    const outcome = await Promise.try(() => (localMethods as Methods<any>)[method]!(input)).then(
      (result) => ({ result }),
      (error: unknown) => ({ error: getErrorMessage(error) }),
    );
    // If the channel has closed, nobody awaits the response.
    port.send!({ shardling: { kind: "response", id, ...outcome } }, () => {});
  };
  port.on("message", (envelope: Envelope | null) => {
    const message = envelope?.shardling;
    if (!message) return;
    if (message.kind === "request") return void handleRequest(message.id, message.method, message.input);
    const call = pendingCalls.get(message.id);
    if (message.error === undefined) call?.resolve(message.result);
    else call?.reject(new Error(message.error));
  });
  port.on("disconnect", () => {
    for (const call of pendingCalls.values()) call.reject(new Error("the IPC channel closed"));
  });
  return (method, ...[input]) => {
    const id = ++lastId;
    const call = Promise.withResolvers<any>();
    pendingCalls.set(id, call);
    port.send!({ shardling: { kind: "request", id, method, input } }, (error) => error && call.reject(error));
    return call.promise.finally(() => pendingCalls.delete(id));
  };
}
