import { randomBytes } from "node:crypto";
import { describe, expect } from "vitest";
import { ABSENT, listAll, type WriteResult } from "../../../../store/store.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { isPostgresAvailable } from "../../../support/postgres.ts";
import { canMountDisk, mountSmallDisk } from "../../../support/small-disk.ts";
import { createRecordingLog } from "../../../support/store-log.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { test } from "../server-fixtures.ts";

const RECOVERY_MESSAGE = "requests to PostgreSQL succeed again";

describe.runIf(isPostgresAvailable)("PostgreSQL that cannot write", () => {
  test("a read-only database serves reads, logs the cause once, and accepts writes again", async ({
    connectStore,
    createPostgres,
  }) => {
    const server = await createPostgres();
    const revision = getAcceptedRevision(await (await connectStore(server.url)).put("k", "old", ABSENT));
    await server.runSql("ALTER DATABASE postgres SET default_transaction_read_only = on");
    const { log, causes, messages } = createRecordingLog();
    const store = await connectStore(server.url, { log });
    store.watch("k", () => {});
    const message = expect.stringContaining("read-only transaction");
    for (let attempt = 0; attempt < 3; attempt++) {
      expect(await store.put("k", "new", revision)).toMatchObject({ outcome: "unknown", cause: { message } });
      expect(await store.get("k")).toEqual({ value: "old", revision });
    }
    expect([causes, messages]).toEqual([[message], []]);
    await server.runSql(
      "BEGIN READ WRITE; ALTER DATABASE postgres RESET default_transaction_read_only; COMMIT",
    );
    getAcceptedRevision(await store.put("k", "new", revision));
    expect(messages).toEqual([RECOVERY_MESSAGE]);
  });

  test.runIf(canMountDisk).for(["table", "WAL"])(
    "a disk with no space for the %s is named as the cause, and loses no accepted write",
    async (growingFile, { connectStore, createPostgres, resources }) => {
      const disk = mountSmallDisk(96);
      resources.defer(() => disk.remove());
      const server = await createPostgres({ parentDirectory: disk.directory });
      const { log, causes, messages } = createRecordingLog();
      const store = await connectStore(server.url, { log });
      const acceptedKeys = ["k/first"];
      getAcceptedRevision(await store.put(acceptedKeys[0], "v", ABSENT));
      // Each switch needs another segment, and the process that cannot create one PANICs.
      if (growingFile === "WAL")
        await server.runSql(`CREATE FUNCTION switch_segments() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_logical_emit_message(false, '', ''), pg_switch_wal() FROM generate_series(1, 10);
            RETURN NULL; END $$;
          CREATE TRIGGER switch_segments AFTER INSERT ON shardling_default.records EXECUTE FUNCTION switch_segments()`);
      disk.fill();
      let result: WriteResult;
      do {
        const key = `k/${acceptedKeys.length}`;
        result = await store.put(key, randomBytes(500).toString("hex"), ABSENT);
        if (result.outcome === "accepted") acceptedKeys.push(key);
      } while (result.outcome === "accepted");
      expect(result.outcome).toBe("unknown");
      expect(causes).toEqual([expect.stringMatching(/No space left on device|disk is full/)]);

      disk.free();
      await server.ensureRunning();
      await waitUntil(async () => (await store.put("resumed", "v", ABSENT)).outcome === "accepted");
      expect((await listAll(store, "k/")).map(({ key }) => key)).toEqual(
        expect.arrayContaining(acceptedKeys),
      );
      expect(messages).toEqual([RECOVERY_MESSAGE]);
    },
  );
});
