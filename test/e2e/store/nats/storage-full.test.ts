import { describe, expect } from "vitest";
import { getErrorMessage } from "../../../../core/errors.ts";
import { ABSENT, listAll, type Store } from "../../../../store/store.ts";
import { isNatsAvailable } from "../../../support/nats.ts";
import { canMountDisk, mountSmallDisk } from "../../../support/small-disk.ts";
import { createRecordingLog } from "../../../support/store-log.ts";
import { retryUntilSuccess, waitUntil } from "../../../support/wait-until.ts";
import { test } from "../server-fixtures.ts";

const VALUE = "x".repeat(50_000);

/** Returns the keys whose writes were acknowledged before one failed. */
async function writeUntilFailure(store: Store): Promise<string[]> {
  const keys: string[] = [];
  while ((await store.put(`k/${keys.length}`, VALUE, ABSENT)).outcome === "accepted")
    keys.push(`k/${keys.length}`);
  return keys;
}

/** Waits until both a single write and an atomic batch fail with a matching cause. */
async function expectWritesToFail(store: Store, cause: RegExp): Promise<void> {
  for (const keys of [["single"], ["first", "second"]]) {
    const operations = keys.map((key) => ({ kind: "put" as const, key, value: VALUE, expected: ABSENT }));
    const getCause = async () => {
      const result = await store.commit(operations);
      return result.outcome === "unknown" ? getErrorMessage(result.cause) : result.outcome;
    };
    await retryUntilSuccess(async () => expect(await getCause()).toMatch(cause), 20_000);
  }
}

async function expectRecovery(store: Store, keys: string[]): Promise<void> {
  let attempt = 0;
  await waitUntil(async () => (await store.put(`after/${attempt++}`, VALUE, ABSENT)).outcome === "accepted");
  for (const key of keys) expect((await store.get(key))?.value === VALUE).toBe(true);
}

describe.runIf(isNatsAvailable).concurrent("full NATS storage", () => {
  test("at the storage limit writes name it, and resume automatically when storage is freed", async ({
    connectStore,
    createNats,
  }) => {
    const nats = await createNats({ jetstreamConfig: "sync_interval: always\nmax_file_store: 2MB" });
    await nats.withManager(async (api) => {
      await api.streams.add({ name: "OTHER", subjects: ["other"] });
      await api.jetstream().publish("other", "x".repeat(1_000_000));
    });
    const { log, lines } = createRecordingLog();
    const store = await connectStore(`${nats.url}&single-replica-batches=allow`, { log });
    const keys = await writeUntilFailure(store);
    expect(keys.length).toBeGreaterThan(10);
    await expectWritesToFail(store, /NATS has reached its storage limit/);
    expect(lines.filter((line) => line.includes("storage limit"))).toHaveLength(1);
    await nats.withManager((api) => api.streams.delete("OTHER"));
    await expectRecovery(store, keys);
  });

  test.for([
    { serverCount: 1, cause: /1 replica can store part/ },
    { serverCount: 3, cause: /./ },
  ])(
    "on $serverCount servers, the commit that reaches the limit is stored completely or not at all",
    async ({ serverCount, cause }, { connectStore, createNats }) => {
      const nats = await createNats(
        { jetstreamConfig: "sync_interval: always\nmax_file_store: 1MB" },
        serverCount,
      );
      const store = await connectStore(nats.url);
      const createOperations = (round: number) =>
        Array.from({ length: 6 }, (_, index) => ({
          kind: "put" as const,
          key: `k/${round}/${index}`,
          value: VALUE,
          expected: ABSENT,
        }));
      let result = await store.commit(createOperations(0));
      for (let round = 1; result.outcome === "accepted"; round++)
        result = await store.commit(createOperations(round));
      expect(result).toMatchObject({ outcome: "unknown", cause: { message: expect.stringMatching(cause) } });
      for (const server of nats.servers)
        await server.restartWithConfigChange("max_file_store: 1MB", "max_file_store: 9MB");
      await waitUntil(
        async () =>
          (await store.put("barrier", "", (await store.get("barrier"))?.revision ?? ABSENT)).outcome ===
          "accepted",
        50_000,
      );
      expect((await waitUntil(() => listAll(store, "k/"))).length % 6).toBe(0);
    },
  );

  test.runIf(canMountDisk)(
    "on a full disk writes name it, and resume when the server restarts with free space",
    async ({ connectStore, createNats, resources }) => {
      const disk = mountSmallDisk(32);
      resources.defer(() => disk.remove());
      const nats = await createNats({ dataDirectory: disk.directory });
      const { log, lines } = createRecordingLog();
      const store = await connectStore(`${nats.url}&single-replica-batches=allow`, { log });
      expect((await store.put("before", VALUE, ABSENT)).outcome).toBe("accepted");
      disk.fill();
      const keys = await writeUntilFailure(store);
      await expectWritesToFail(store, /no space left on device.*restart nats-server/);
      expect(lines.filter((line) => line.includes("no space left on device"))).toHaveLength(1);
      disk.free();
      await nats.servers[0].restart();
      await expectRecovery(store, ["before", ...keys]);
    },
  );
});
