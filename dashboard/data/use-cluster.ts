import { useEffect, useState } from "preact/hooks";
import { applyJitter } from "../../core/jitter.ts";
import { type AdminError, isAuthError, toAdminError } from "./admin-client.ts";
import { readNextSnapshot, type Snapshot } from "./snapshot.ts";

const MIN_POLL_INTERVAL_MS = 1000;
/** Each poll lists every shard, so above this count the interval grows in proportion to it. */
const SHARDS_PER_INTERVAL = 2048;

export interface PollResult {
  /** From the last successful poll. */
  snapshot?: Snapshot | undefined;
  error?: AdminError;
}

/** Polls the cluster until the token is rejected. A change of `sessionId` discards the state and restarts polling. */
export function useCluster(sessionId: number): PollResult {
  const [result, setResult] = useState<PollResult>({});
  useEffect(() => {
    let isStopped = false;
    const pollCluster = async (previous?: Snapshot) => {
      if (isStopped) return;
      const { snapshot, error }: PollResult = await readNextSnapshot(previous).then(
        (next) => ({ snapshot: next }),
        (thrown: unknown) => ({ snapshot: previous, error: toAdminError(thrown) }),
      );
      if (isStopped) return;
      if (error && isAuthError(error)) return setResult({ error });
      setResult({ snapshot, error });
      const intervalMs =
        MIN_POLL_INTERVAL_MS * Math.max(1, (snapshot?.shards.length ?? 0) / SHARDS_PER_INTERVAL);
      setTimeout(() => void pollCluster(snapshot), applyJitter(Math, intervalMs));
    };
    setResult({});
    void pollCluster();
    return () => void (isStopped = true);
  }, [sessionId]);
  return result;
}
