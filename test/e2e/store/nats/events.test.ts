import { describe, expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../../../core/runtime.ts";
import { EventStream } from "../../../../store/nats/event-stream.ts";
import { reporter } from "../../../fixtures/reporter.ts";
import { startCluster } from "../../../harness/in-process-cluster.ts";
import { readDocumentedConfig } from "../../../support/nats-docs.ts";
import { createRecordingLog } from "../../../support/store-log.ts";
import { startTestNats } from "../../../support/stores.ts";
import { createNatsUrl, isNatsAvailable, type NatsCluster } from "../../../support/nats.ts";
import { waitUntil } from "../../../support/wait-until.ts";

const STREAM_NAME = "SHARDLING-EVENTS_default";
const STORAGE_BYTES = 8 * 1024 * 1024;
const SMALL_STORAGE_OPTIONS = { jetstreamConfig: `sync_interval: always\nmax_file_store: ${STORAGE_BYTES}` };
const LARGE_EVENT = "x".repeat(100_000);

const readStreamInfo = (nats: NatsCluster) =>
  nats.withManager((manager) => manager.streams.info(STREAM_NAME));

function openPublisher(nats: NatsCluster): EventStream {
  const publisher = new EventStream(nats.url, { cluster: "default", log: silentLog, insecure: false });
  onTestFinished(() => publisher.close());
  return publisher;
}

describe.runIf(isNatsAvailable)("events on NATS", () => {
  test("a full stream applies backpressure to outboxes, does not affect other calls or leases, and drops no event", async () => {
    const nats = await startTestNats(SMALL_STORAGE_OPTIONS);
    const { log, lines } = createRecordingLog();
    const cluster = await startCluster({
      entities: [reporter],
      storeUrl: nats.url,
      nodeOptions: { store: nats.url, log },
    });
    const emitter = cluster.client.entity(reporter, "emitter");
    let acceptedCount = 0;
    const emitEvent = () => emitter.report([LARGE_EVENT]);
    const emitUntilFull = async () => {
      while (!lines.some((line) => line.includes(`stream ${STREAM_NAME} has reached its max_bytes`))) {
        acceptedCount = await emitEvent();
        await waitUntil(
          async () => lines.length > 0 || (await readStreamInfo(nats)).state.messages === acceptedCount,
        );
      }
      for (;;) acceptedCount = await emitEvent();
    };
    await expect(emitUntilFull()).rejects.toMatchObject({ code: "overloaded" });
    const { state } = await readStreamInfo(nats);
    expect(state.first_seq).toBe(1);
    expect(state.messages).toBeLessThan(acceptedCount);

    expect(await cluster.client.entity(reporter, "other").report([])).toBe(1);
    const [member] = (await cluster.store.list("member/", 1)).entries;
    await waitUntil(async () => (await cluster.store.get(member.key))!.revision > member.revision);

    await nats.withManager((manager) => manager.streams.purge(STREAM_NAME));
    await waitUntil(async () => (await readStreamInfo(nats)).state.last_seq === acceptedCount);
  });

  test.for([1, 3])(
    "a stream without a byte limit gets one and keeps its events, on %i servers",
    async (serverCount) => {
      const nats = await startTestNats(SMALL_STORAGE_OPTIONS, serverCount);
      const storedCount = 50;
      await nats.withManager(async (manager) => {
        const subjects = ["shardling-events.default.>"];
        await waitUntil(() =>
          manager.streams.add({ name: STREAM_NAME, subjects, num_replicas: serverCount }),
        );
        for (let index = 0; index < storedCount; index++)
          await waitUntil(() =>
            manager
              .jetstream()
              .publish("shardling-events.default.a.b", LARGE_EVENT, { msgID: `old-${index}` }),
          );
      });
      const publisher = openPublisher(nats);
      let addedCount = 0;
      const publishUntilFull = async () => {
        for (; ; addedCount++) await publisher.publish("a", "b", `new-${addedCount}`, LARGE_EVENT);
      };
      await expect(publishUntilFull()).rejects.toThrow("has reached its max_bytes");
      const { config, state } = await readStreamInfo(nats);
      expect(addedCount).toBeGreaterThan(0);
      expect(state.messages).toBe(storedCount + addedCount);
      expect(config.max_bytes).toBeLessThan(0.75 * STORAGE_BYTES);
    },
  );

  test("an operator's limit is kept, and a deleted stream is created again", async () => {
    const nats = await startTestNats();
    await nats.withManager((manager) =>
      manager.streams.add({ name: STREAM_NAME, subjects: ["shardling-events.default.>"], max_bytes: 5000 }),
    );
    const publisher = openPublisher(nats);
    await publisher.publish("a", "b", "1", "{}");
    expect((await readStreamInfo(nats)).config).toMatchObject({ max_bytes: 5000, discard: "old" });
    await nats.withManager((manager) => manager.streams.delete(STREAM_NAME));
    await waitUntil(() => publisher.publish("a", "b", "2", "{}").then(() => true));
    expect((await readStreamInfo(nats)).config.discard).toBe("new");
  });

  test("the documented permissions allow events and every other subject that a cluster needs", async () => {
    const users = `{ user: shardling, password: secret\n${readDocumentedConfig("Permissions")} }, { user: test, password: test }`;
    const nats = await startTestNats({ config: `authorization { users: [${users}] }\nno_auth_user: test` });
    const store = createNatsUrl(`shardling:secret@${nats.servers[0].address}`);
    const cluster = await startCluster({ entities: [reporter], storeUrl: store, nodeOptions: { store } });
    await cluster.client.entity(reporter, "a").report([1, 2]);
    await waitUntil(async () => (await readStreamInfo(nats)).state.messages === 2);
    await waitUntil(() =>
      nats.withManager((manager) => manager.streams.info("SHARDLING-HIGH-WATER_default")),
    );
    expect(nats.servers[0].log).not.toContain("Violation");
  });

  test("a publish that permissions deny is logged with its subject", async () => {
    const permissions = 'permissions { publish { deny: "shardling-events.>" } }';
    const nats = await startTestNats({
      config: `authorization { users: [{ user: me, password: secret, ${permissions} }] }`,
    });
    const { log, lines } = createRecordingLog();
    const url = createNatsUrl(`me:secret@${nats.servers[0].address}`);
    const publisher = new EventStream(url, { cluster: "default", log, insecure: false });
    onTestFinished(() => publisher.close());
    await expect(publisher.publish("a", "b", "1", "{}")).rejects.toThrow("NATS");
    expect(lines.join("\n")).toContain('Permissions Violation for Publish to "shardling-events.default.a.b"');
  });
});
