/** The dashboard bundles this file, so it must import only types. */
import type { ChangeResult } from "./shard-operations.ts";

/** Call after the moves have ended. Returns an error message if a move's target is no longer active in `nodes`. */
export function findFailedMove({ steps }: ChangeResult, nodes: readonly { name: string; state: string }[]) {
  const activeNames = new Set(nodes.filter(({ state }) => state === "active").map(({ name }) => name));
  const failedMove = steps.find(({ kind, to }) => kind === "move" && to !== null && !activeNames.has(to));
  return (
    failedMove &&
    `${failedMove.to} has stopped or been drained, so the shards planned for it are on other nodes`
  );
}
