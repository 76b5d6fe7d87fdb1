import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { openStore } from "../../../../store/open-store.ts";
import { ABSENT, DamagedRecordError, type Page, type Store } from "../../../../store/store.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { isNatsAvailable, type NatsServer } from "../../../support/nats.ts";
import { createRecordingLog } from "../../../support/store-log.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { test } from "../server-fixtures.ts";

const STREAM = "SHARDLING_default";
const HIGH_WATER_STREAM = "SHARDLING-HIGH-WATER_default";
const LOST_WRITES_MESSAGE = "has lost acknowledged writes: it ends at sequence 1, but had reached 3";

async function writeAccounts(store: Store): Promise<void> {
  for (const name of ["a", "b", "c"])
    getAcceptedRevision(await store.put(`account/${name}`, `balance-${name}`, ABSENT));
}

/** Flips a bit of `text` in the stream's first block while the server is stopped. */
async function flipBit(server: NatsServer, signal: "SIGTERM" | "SIGKILL", text: string): Promise<void> {
  await server.kill(signal);
  const path = join(server.storeDirectory, "jetstream/$G/streams", STREAM, "msgs/1.blk");
  const block = readFileSync(path);
  expect(block.includes(text)).toBe(true);
  block[block.indexOf(text) + text.length - 1] ^= 1;
  writeFileSync(path, block);
  await server.restart();
}

function collectKeys(pages: Page[]) {
  return {
    intact: pages.flatMap(({ entries }) => entries.map(({ key }) => key)),
    damaged: pages.flatMap(({ damaged = [] }) => damaged.map(({ key }) => key)),
  };
}

describe.runIf(isNatsAvailable).concurrent("damage on NATS", () => {
  test("a key that is repeatedly created and removed is never reported as damaged", async ({
    connectStore,
    createNats,
  }) => {
    const { url } = await createNats();
    const [writer, reader] = [await connectStore(url), await connectStore(url)];
    let readCount = 0;
    const readKey = async () => {
      while (readCount++ < 2000) await reader.get("k/a");
    };
    const writes = (async () => {
      while (readCount < 2000)
        getAcceptedRevision(
          await writer.remove("k/a", getAcceptedRevision(await writer.put("k/a", "v", ABSENT))),
        );
    })();
    const reads = await Promise.allSettled([readKey(), readKey(), readKey(), readKey()]);
    readCount = Infinity;
    await writes;
    expect(reads.filter(({ status }) => status === "rejected")).toEqual([]);
  });

  test("a process that saves its high-water mark late does not lower it", async ({
    connectStore,
    createNats,
  }) => {
    const nats = await createNats();
    const [earlierStore, laterStore] = [await connectStore(nats.url), await connectStore(nats.url)];
    getAcceptedRevision(await earlierStore.put("first", "", ABSENT));
    await writeAccounts(laterStore);
    await laterStore.close();
    await earlierStore.close();
    const message = await nats.withManager((api) =>
      api.streams.getMessage(HIGH_WATER_STREAM, { last_by_subj: "shardling-high-water.default" }),
    );
    expect(message!.string()).toBe("4");
  });

  test.for(["balance-b", "k.account.b"])(
    "a bit flipped in %s across a clean restart makes that record unreadable, and a snapshot and the integrity check name it",
    async (text, { connectStore, createNats }) => {
      const { url, servers } = await createNats();
      const writer = await connectStore(url);
      await writeAccounts(writer);
      await writer.close();
      await flipBit(servers[0], "SIGTERM", text);
      const store = await connectStore(url);
      await expect(store.get("account/b")).rejects.toThrow(DamagedRecordError);
      expect((await store.get("account/c"))?.value).toBe("balance-c");
      expect(await store.get("account/never")).toBeUndefined();
      expect(await store.checkIntegrity()).toEqual([
        expect.stringContaining('record "account/b" is damaged'),
      ]);
      expect(collectKeys(await Array.fromAsync(store.readSnapshot("account/")))).toEqual({
        intact: ["account/a", "account/c"],
        damaged: ["account/b"],
      });
    },
  );

  test("a block that the server truncates after a crash is rejected, until the operator accepts the loss", async ({
    connectStore,
    createNats,
  }) => {
    const nats = await createNats();
    const writer = await connectStore(nats.url);
    await writeAccounts(writer);
    await writer.close();
    await flipBit(nats.servers[0], "SIGKILL", "balance-b");
    await expect(openStore(nats.url)).rejects.toThrow(LOST_WRITES_MESSAGE);
    await nats.withManager((api) => api.streams.delete(HIGH_WATER_STREAM));
    expect((await (await connectStore(nats.url)).get("account/a"))?.value).toBe("balance-a");
  });

  test("a running process saves the high-water mark, and does not reconnect to a truncated stream", async ({
    clock,
    connectStore,
    createNats,
  }) => {
    const nats = await createNats();
    const { log, lines } = createRecordingLog();
    const store = await connectStore(nats.url, { log });
    await writeAccounts(store);
    const readHighWaterMark = () =>
      nats.withManager((api) =>
        api.streams.getMessage(HIGH_WATER_STREAM, { last_by_subj: "shardling-high-water.default" }),
      );
    await waitUntil(async () => (await readHighWaterMark())?.string() === "3");
    await flipBit(nats.servers[0], "SIGKILL", "balance-b");
    await waitUntil(() => lines.some((line) => line.includes(LOST_WRITES_MESSAGE)));
    await clock.runWithTickMs(10, async () => {
      await expect(store.get("account/b")).rejects.toThrow(LOST_WRITES_MESSAGE);
      expect((await store.put("account/b", "0", ABSENT)).outcome).toBe("unknown");
    });
  });

  test("a deleted stream is not replaced by an empty one", async ({ connectStore, createNats }) => {
    const nats = await createNats();
    const writer = await connectStore(nats.url);
    await writeAccounts(writer);
    await writer.close();
    await nats.withManager((api) => api.streams.delete(STREAM));
    await expect(openStore(nats.url)).rejects.toThrow("it ends at sequence 0, but had reached 3");
  });

  test.for(["", "?", "x-and-more", "p{", "pnull", 'p{"id":"gone","count":2,"first":1}'])(
    "the message %j is a damaged record in a get, a listing and a snapshot, and can be replaced",
    async (data, { connectStore, createNats }) => {
      const nats = await createNats();
      const store = await connectStore(nats.url);
      await nats.withManager((api) => api.jetstream().publish("shardling.default.k.account.bad", data));
      getAcceptedRevision(await store.put("account/good", "1", ABSENT));
      const expected = { intact: ["account/good"], damaged: ["account/bad"] };
      const page = await store.list("account/", 10);
      expect(collectKeys([page])).toEqual(expected);
      expect(collectKeys(await Array.fromAsync(store.readSnapshot("account/")))).toEqual(expected);
      await expect(store.get("account/bad")).rejects.toThrow(DamagedRecordError);
      expect(await store.put("account/bad", "0", ABSENT)).toEqual({ outcome: "conflict" });
      getAcceptedRevision(await store.put("account/bad", "repaired", page.damaged![0].revision!));
      expect((await store.get("account/bad"))?.value).toBe("repaired");
    },
  );

  test("the integrity check names a setting that was changed to drop records", async ({
    connectStore,
    createNats,
  }) => {
    const nats = await createNats();
    const store = await connectStore(nats.url);
    await nats.withManager((api) => api.streams.update(STREAM, { max_msgs: 5 }));
    expect(await store.checkIntegrity()).toEqual([`in stream ${STREAM}, max_msgs is 5 but must be -1`]);
  });
});
