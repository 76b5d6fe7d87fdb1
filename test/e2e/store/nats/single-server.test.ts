import { afterAll, beforeAll, describe, expect, vi } from "vitest";
import { silentLog } from "../../../../core/runtime.ts";
import { encodeEnvelope } from "../../../../store/checksum.ts";
import { createStreamConfig } from "../../../../store/nats/stream-config.ts";
import { Subjects } from "../../../../store/nats/subjects.ts";
import { openStore } from "../../../../store/open-store.ts";
import { ABSENT, listAll } from "../../../../store/store.ts";
import { defineAdapterContractTests } from "../../../store/contract/adapter-contract.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { isNatsAvailable, type NatsCluster, startNats } from "../../../support/nats.ts";
import { TickClock } from "../../../support/tick-clock.ts";
import { test } from "../server-fixtures.ts";
import { startStoreProcesses } from "../store-process.ts";
import { defineNatsCommitTests } from "./commit-contract.ts";

const POLL_OPTIONS = { timeout: 20_000 };

async function listSubjects(nats: NatsCluster): Promise<string[]> {
  const { state } = await nats.withManager((api) =>
    api.streams.info("SHARDLING_default", { subjects_filter: ">" }),
  );
  return Object.keys(state.subjects ?? {});
}

describe.runIf(isNatsAvailable)("1 NATS server", () => {
  describe("contract", () => {
    let nats: NatsCluster;
    beforeAll(async () => {
      nats = await startNats();
      nats.url += "&single-replica-batches=allow";
    });
    afterAll(() => nats.stop());
    defineAdapterContractTests(() => nats.url, { tickRuntime: new TickClock().runtime });
    defineNatsCommitTests(() => nats);
  });

  test("a group of puts is a batch only if the URL accepts batches on 1 replica", async ({
    createNats,
    connectStore,
  }) => {
    const nats = await createNats();
    const isStoredAsBatch = async (name: string, urlSuffix: string) => {
      const keys = Array.from({ length: 20 }, (_, index) => `${name}/${index}`);
      const store = await connectStore(nats.url + urlSuffix);
      await store.putGroup({ keys, values: keys, expected: keys.map(() => ABSENT) });
      const query = { last_by_subj: new Subjects("default").getKeySubject(keys[0]) };
      const message = await nats.withManager((api) => api.streams.getMessage("SHARDLING_default", query));
      return message!.header.has("Nats-Batch-Id");
    };
    expect(await isStoredAsBatch("separate", "")).toBe(false);
    expect(await isStoredAsBatch("batched", "&single-replica-batches=allow")).toBe(true);
  });

  test("a server without JetStream is rejected", async ({ createNats }) => {
    const nats = await createNats({ jetstream: false });
    await expect(openStore(nats.url)).rejects.toThrow("JetStream is not enabled");
  });

  test("a password is used and never appears in an error", async ({ connectStore, createNats }) => {
    const nats = await createNats({
      config: 'authorization { user: me, password: "p@ss/1" }',
    });
    const createUrl = (password: string) => nats.url.replace("//", `//me:${password}@`);
    getAcceptedRevision(await (await connectStore(createUrl("p%40ss%2F1"))).put("k", "v", ABSENT));
    await expect(openStore(createUrl("hunter2"))).rejects.toThrow(
      /^cannot open store "nats:..[\d.:]+": Authorization Violation$/,
    );
  });

  test.for<[object, string]>([
    [{ storage: "memory" }, 'storage is "memory"'],
    [{ max_age: 3600e9 }, "max_age is"],
    [{ max_bytes: 1e6 }, "max_bytes is"],
    [{ retention: "interest" }, 'retention is "interest"'],
    [{ max_msgs_per_subject: 1 }, "max_msgs_per_subject is 1"],
    [{ no_ack: true }, "no_ack must be off"],
  ])("an existing stream with %j is rejected", async ([change, expectedMessage], { createNats }) => {
    const nats = await createNats();
    await nats.withManager((api) =>
      api.streams.add({ ...createStreamConfig(new Subjects("default"), 1), ...change } as never),
    );
    await expect(openStore(nats.url)).rejects.toThrow(expectedMessage);
  });

  test("a stream that allows no direct reads is listed through its leader", async ({
    connectStore,
    createNats,
  }) => {
    const nats = await createNats();
    const settings = { ...createStreamConfig(new Subjects("default"), 1), allow_direct: false };
    await nats.withManager((api) => api.streams.add(settings as never));
    const store = await connectStore(nats.url);
    for (const key of ["a/1", "b/1", "a/2"]) getAcceptedRevision(await store.put(key, "", ABSENT));
    expect((await listAll(store, "a/")).map(({ key }) => key)).toEqual(["a/1", "a/2"]);
  });

  test("processes create the stream simultaneously, and exit once they close it", async ({ createNats }) => {
    const children = await startStoreProcesses((await createNats()).url, Array(3).fill("increment-once"));
    expect(await Promise.all(children.map(({ exitCode }) => exitCode))).toEqual([0, 0, 0]);
    expect(children.flatMap(({ lines }) => lines).sort()).toEqual(["1", "2", "3"]);
  });

  test("chunks of replaced values, chunks of rejected writes and removed keys leave no subjects", async ({
    connectStore,
    createNats,
  }) => {
    const nats = await createNats({ config: "max_payload: 8192" });
    const store = await connectStore(nats.url);
    const threeChunkValue = "x".repeat(20_000);
    const firstRevision = getAcceptedRevision(await store.put("k", threeChunkValue, ABSENT));
    const secondRevision = getAcceptedRevision(await store.put("k", threeChunkValue, firstRevision));
    expect(await store.put("k", threeChunkValue, firstRevision)).toEqual({ outcome: "conflict" });
    expect(await listSubjects(nats)).toHaveLength(4);
    const smallRevision = getAcceptedRevision(await store.put("k", "small", secondRevision));
    expect(await listSubjects(nats)).toEqual(["shardling.default.k.k"]);
    getAcceptedRevision(
      await store.remove("k", getAcceptedRevision(await store.put("k", threeChunkValue, smallRevision))),
    );
    expect(await listSubjects(nats)).toEqual([]);
  });

  test("a large value is read completely while it is being replaced", async ({
    connectStore,
    createNats,
  }) => {
    const store = await connectStore((await createNats({ config: "max_payload: 8192" })).url);
    const createValue = (round: number) => `${round % 10}`.repeat(20_000);
    let revision = getAcceptedRevision(await store.put("k", createValue(0), ABSENT));
    let isWriting = true;
    const writeRepeatedly = async () => {
      for (let round = 1; round < 40; round++)
        revision = getAcceptedRevision(await store.put("k", createValue(round), revision));
    };
    const readRepeatedly = async () => {
      while (isWriting) {
        const { value } = (await store.get("k"))!;
        expect(value === createValue(Number(value[0]))).toBe(true);
      }
    };
    await Promise.all([writeRepeatedly().finally(() => (isWriting = false)), readRepeatedly()]);
  });

  test("the tombstone of an interrupted removal reads as absent, and is purged", async ({
    connectStore,
    createNats,
  }) => {
    const nats = await createNats();
    const store = await connectStore(nats.url);
    await nats.withManager(async (api) => {
      for (const name of ["read", "listed", "written"])
        await api.jetstream().publish(`shardling.default.k.a.${name}`, "x");
    });
    getAcceptedRevision(await store.put("a/written", "v", ABSENT));
    expect(await store.get("a/read")).toBeUndefined();
    expect((await listAll(store, "a/")).map(({ key }) => key)).toEqual(["a/written"]);
    await expect.poll(() => listSubjects(nats), POLL_OPTIONS).toEqual(["shardling.default.k.a.written"]);
  });

  test("a replaced revision that a crash left in the stream is purged when a removal expects it", async ({
    connectStore,
    createNats,
  }) => {
    const nats = await createNats();
    const store = await connectStore(nats.url);
    const staleRevision = getAcceptedRevision(await store.put("a/k", "old", ABSENT));
    await nats.withManager((api) =>
      api.jetstream().publish("shardling.default.k.a.k", `v${encodeEnvelope("a/k", "new")}`),
    );
    expect(await store.remove("a/k", staleRevision)).toEqual({ outcome: "conflict" });
    expect((await store.list("a/", 10)).entries).toMatchObject([{ value: "new" }]);
  });

  test("a crash of the server loses no data or watch, restores no removed key and repeats no revision", async ({
    clock,
    connectStore,
    createNats,
  }) => {
    const nats = await createNats();
    const store = await connectStore(nats.url);
    const keptRevision = getAcceptedRevision(await store.put("kept", "v", ABSENT));
    const removedRevision = getAcceptedRevision(
      await store.put("k", "w", getAcceptedRevision(await store.put("k", "v", ABSENT))),
    );
    getAcceptedRevision(await store.remove("k", removedRevision));
    await nats.servers[0].kill();
    const onChange = vi.fn();
    store.watch("k", onChange);
    await clock.runWithTickMs(10, async () => {
      expect((await store.put("lost", "v", ABSENT)).outcome).toBe("unknown");
      await expect(store.get("kept")).rejects.toThrow("NATS");
    });
    await nats.servers[0].restart();
    await expect.poll(() => store.get("kept"), POLL_OPTIONS).toEqual({ value: "v", revision: keptRevision });
    expect(await store.get("k")).toBeUndefined();
    onChange.mockClear();
    expect(getAcceptedRevision(await store.put("k", "v", ABSENT))).toBeGreaterThan(removedRevision);
    await expect.poll(() => onChange, POLL_OPTIONS).toHaveBeenCalled();
  });

  test("a snapshot completes across an outage of the server", async ({ clock, connectStore, createNats }) => {
    const nats = await createNats();
    const store = await connectStore(nats.url);
    getAcceptedRevision(await store.put("a/k", "v", ABSENT));
    await nats.servers[0].kill();
    const pages = Array.fromAsync(store.readSnapshot("a/"));
    // Requests fail in order, so the snapshot's first request has failed by the time this one has.
    await clock.runWithTickMs(10, () => expect(store.get("a/k")).rejects.toThrow("NATS"));
    await nats.servers[0].restart();
    expect(await pages).toMatchObject([{ entries: [{ key: "a/k", value: "v" }] }]);
  });

  test("a stall of the client's event loop causes no timeout", async ({ connectStore, createNats }) => {
    const warn = vi.fn();
    const store = await connectStore((await createNats()).url, { log: { ...silentLog, warn } });
    const write = store.put("k", "v", ABSENT);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1600);
    getAcceptedRevision(await store.put("k", "w", getAcceptedRevision(await write)));
    expect(warn).not.toHaveBeenCalled();
  });
});
