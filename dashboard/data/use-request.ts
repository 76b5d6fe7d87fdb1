import { useEffect, useState } from "preact/hooks";
import { type AdminError, toAdminError } from "./admin-client.ts";

export interface RequestState<Result> {
  /** While a request is in flight, it is that of the previous one, so that its view keeps the focus and its size. */
  result?: Result | undefined;
  error?: AdminError | undefined;
  isLoading: boolean;
}

/**
 * Calls `sendRequest` whenever one of `dependencies` changes, and on `reload`. It aborts the signal of an earlier
 * request, and ignores its outcome.
 */
export function useRequest<Result>(
  sendRequest: (signal: AbortSignal) => Promise<Result>,
  dependencies: unknown[],
): RequestState<Result> & { reload: () => void } {
  const [state, setState] = useState<RequestState<Result>>({ isLoading: true });
  const [reloadCount, setReloadCount] = useState(0);
  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    setState(({ result }) => ({ result, isLoading: true }));
    sendRequest(signal).then(
      (result) => signal.aborted || setState({ result, isLoading: false }),
      (thrown: unknown) => signal.aborted || setState({ error: toAdminError(thrown), isLoading: false }),
    );
    return () => controller.abort();
  }, [...dependencies, reloadCount]);
  return { ...state, reload: () => setReloadCount((count) => count + 1) };
}
