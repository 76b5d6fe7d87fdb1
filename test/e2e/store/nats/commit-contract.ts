/** Tests of commits and snapshots that are specific to NATS. They run on 1 server and on 3. */
import { connect, headers } from "@nats-io/transport-node";
import { expect } from "vitest";
import { encodeEnvelope } from "../../../../store/checksum.ts";
import { ABSENT, type Operation } from "../../../../store/store.ts";
import { TICK_MS } from "../../../../store/tick.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import type { NatsCluster } from "../../../support/nats.ts";
import { test } from "../server-fixtures.ts";

const CLUSTER = "contract";
const STREAM = `SHARDLING_${CLUSTER}`;
const MAX_OPEN_BATCHES = 50;

const createPut = (key: string, value = "v"): Operation => ({ kind: "put", key, value, expected: ABSENT });

export function defineNatsCommitTests(getNats: () => NatsCluster): void {
  const publishRaw = (keySubject: string, data: string) =>
    getNats().withManager((api) => api.jetstream().publish(`shardling.${CLUSTER}.k.${keySubject}`, data));
  const readInfo = (filter = "none") =>
    getNats().withManager((api) => api.streams.info(STREAM, { subjects_filter: filter }));

  test("a stream without allow_atomic gets it, while an open connection continues to write", async ({
    connectStore,
  }) => {
    const earlierStore = await connectStore(getNats().url, { cluster: CLUSTER });
    const { config } = await readInfo();
    await getNats().withManager((api) => api.streams.update(STREAM, { allow_atomic: false }));
    const revision = getAcceptedRevision(await earlierStore.put("upgrade/k", "1", ABSENT));
    const [store, result] = await Promise.all([
      connectStore(getNats().url, { cluster: CLUSTER }),
      earlierStore.put("upgrade/k", "2", revision),
    ]);
    getAcceptedRevision(result);
    expect((await readInfo()).config).toEqual(config);
    expect((await store.commit([createPut("upgrade/a"), createPut("upgrade/b")])).outcome).toBe("accepted");
  });

  test("200 concurrent commits are all accepted", async ({ clock, connectStore }) => {
    const stores = await Promise.all([
      connectStore(getNats().url, { cluster: CLUSTER }),
      connectStore(getNats().url, { cluster: CLUSTER }),
    ]);
    // The server syncs each commit, and may serve all of one connection's before it replies to the other.
    const results = await clock.runWithTickMs(50 * TICK_MS, () =>
      Promise.all(
        Array.from({ length: 200 }, (_, index) =>
          stores[index % 2].commit([createPut(`concurrent/${index}/a`), createPut(`concurrent/${index}/b`)]),
        ),
      ),
    );
    expect(results.filter(({ outcome }) => outcome !== "accepted")).toEqual([]);
  });

  test("while 50 other batches are open a commit names the limit and writes nothing, and then succeeds", async ({
    connectStore,
    resources,
  }) => {
    const store = await connectStore(getNats().url, { cluster: CLUSTER });
    const connection = await connect({ servers: getNats().servers[0].address });
    resources.defer(() => connection.close());
    const publishToBatches = async (sequence: number) => {
      for (let index = 0; index < MAX_OPEN_BATCHES; index++) {
        const batchHeaders = headers();
        batchHeaders.set("Nats-Batch-Id", `open-${index}`);
        batchHeaders.set("Nats-Batch-Sequence", String(sequence));
        if (sequence === 2) batchHeaders.set("Nats-Batch-Commit", "1");
        await connection.request(`shardling.${CLUSTER}.scratch`, "", {
          headers: batchHeaders,
          timeout: 10_000,
        });
      }
    };
    await publishToBatches(1);
    const operations = [createPut("limit/a"), createPut("limit/b")];
    const cause = { message: expect.stringContaining("50 atomic batches") };
    expect(await store.commit(operations)).toMatchObject({ outcome: "unknown", cause });
    await publishToBatches(2);
    expect((await store.commit(operations)).outcome).toBe("accepted");
  });

  test("the tombstones and reservations of absent keys satisfy a commit that expects them to be absent", async ({
    connectStore,
  }) => {
    const store = await connectStore(getNats().url, { cluster: CLUSTER });
    await Promise.all([
      publishRaw("markers.a", "x"),
      publishRaw("markers.b", "r"),
      publishRaw("markers.c", "r"),
    ]);
    const check: Operation = { kind: "check", key: "markers/c", expected: ABSENT };
    expect((await store.commit([createPut("markers/a"), createPut("markers/b"), check])).outcome).toBe(
      "accepted",
    );
    expect(await store.get("markers/c")).toBeUndefined();
  });

  test("a rejected commit leaves no chunks and no reservation", async ({ connectStore }) => {
    const store = await connectStore(getNats().url, { cluster: CLUSTER });
    getAcceptedRevision(await store.put("rejected/taken", "", ABSENT));
    const readSubjects = async (filter: string) =>
      Object.keys((await readInfo(`shardling.${CLUSTER}.${filter}`)).state.subjects ?? {}).sort();
    const expectedChunks = await readSubjects("p.>");
    const operations = [createPut("rejected/large", "x".repeat(1_500_000)), createPut("rejected/taken")];
    expect(await store.commit(operations)).toEqual({ outcome: "conflict" });
    expect(await readSubjects("p.>")).toEqual(expectedChunks);
    expect(await readSubjects("k.rejected.>")).toEqual([`shardling.${CLUSTER}.k.rejected.taken`]);
  });

  test("a snapshot omits a replaced revision that a crash left in the stream", async ({ connectStore }) => {
    const store = await connectStore(getNats().url, { cluster: CLUSTER });
    getAcceptedRevision(await store.put("leftover/k", "old", ABSENT));
    await publishRaw("leftover.k", `v${encodeEnvelope("leftover/k", "new")}`);
    const pages = await Array.fromAsync(store.readSnapshot("leftover/"));
    expect(pages.flatMap(({ entries }) => entries)).toMatchObject([{ key: "leftover/k", value: "new" }]);
  });

  test("a removal during a snapshot fails it though it leaves no message, and a write elsewhere does not", async ({
    connectStore,
  }) => {
    const store = await connectStore(getNats().url, { cluster: CLUSTER });
    const revision = getAcceptedRevision(await store.put("removal/a", "", ABSENT));
    getAcceptedRevision(await store.put("removal/b", "", ABSENT));
    const readSnapshotDuring = async (write: () => Promise<unknown>) => {
      for await (const { entries } of store.readSnapshot("removal/"))
        if (entries[0].key === "removal/a") await write();
    };
    await readSnapshotDuring(() => store.put("elsewhere", "", ABSENT));
    await expect(readSnapshotDuring(() => store.remove("removal/a", revision))).rejects.toThrow(
      "during the snapshot",
    );
  });
}
