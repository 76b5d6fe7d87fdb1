import { expect, test } from "vitest";
import { runCli } from "../../../support/cli.ts";
import { createRange } from "../../../support/create-array.ts";
import { retryUntilSuccess, waitUntil } from "../../../support/wait-until.ts";
import { startOutboxCluster } from "./outbox-cluster.ts";

const { entityCount, heapMb } = process.env.FULL_SIZE
  ? { entityCount: 3000, heapMb: 256 }
  : { entityCount: 300, heapMb: 64 };
const payloadLength = Number(process.env.PAYLOAD_LENGTH ?? 0);
const TIMEOUT_MS = process.env.FULL_SIZE ? 600_000 : 60_000;

test(
  `${entityCount} entities of 100 KB that send to a slow target fit in a heap of ${heapMb} MB, and each send runs once`,
  { timeout: 2 * TIMEOUT_MS },
  async () => {
    const { client, router, processes, logPath, readEvents, startNode } = await startOutboxCluster();
    await startNode(`--max-old-space-size=${heapMb}`);
    const ids = createRange(entityCount).map(String);
    const input = { logPath, stateLength: 100_000, payloadLength };
    const calls = Promise.all(
      ids.map((id) => client.entity<any>("largeSender", id).growAndSend(input, { timeoutMs: TIMEOUT_MS })),
    );
    calls.catch(() => {});
    // An event can be published twice, and has the count of its target's runs.
    await waitUntil(
      () => processes.unexpectedExits.length > 0 || new Set(readEvents()).size >= entityCount,
      TIMEOUT_MS,
    );
    expect(processes.unexpectedExits).toEqual([]);
    await calls;
    // Until the senders have committed the acknowledgements, which activates each of them again.
    const listPendingWork = () => runCli(["pending", "--min-age-ms", "1", "--router", router.address]);
    await retryUntilSuccess(async () => {
      if (processes.unexpectedExits.length === 0)
        expect((await listPendingWork()).stdout).toBe("no pending work is stuck\n");
    }, TIMEOUT_MS);
    expect(processes.unexpectedExits).toEqual([]);
    expect(new Set(readEvents())).toEqual(new Set(ids.map((id) => `${id}:1`)));
  },
);
