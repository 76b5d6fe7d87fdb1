import { isUnreadableError, type ShardlingError } from "../../core/errors.ts";

/**
 * Sends a batch. If the server reports corruption, which rolls the batch back, bisects it in order, so that only the
 * requests that touch the corrupt data get the result of `createFailure`.
 */
export async function sendIsolatingCorruption<Request, Result>(
  requests: Request[],
  send: (requests: Request[]) => Promise<Result[]>,
  createFailure: (request: Request, error: ShardlingError) => Result,
): Promise<Result[]> {
  try {
    return await send(requests);
  } catch (error) {
    if (!isUnreadableError(error)) throw error;
    if (requests.length === 1) return [createFailure(requests[0]!, error)];
    const middle = requests.length >> 1;
    return [
      ...(await sendIsolatingCorruption(requests.slice(0, middle), send, createFailure)),
      ...(await sendIsolatingCorruption(requests.slice(middle), send, createFailure)),
    ];
  }
}
