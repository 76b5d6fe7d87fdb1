import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, vi } from "vitest";
import { silentLog } from "../../../../core/runtime.ts";
import { EventStream } from "../../../../store/nats/event-stream.ts";
import { findDurabilityDefect } from "../../../../store/nats/version.ts";
import { openStore } from "../../../../store/open-store.ts";
import { ABSENT } from "../../../../store/store.ts";
import { TICK_MS } from "../../../../store/tick.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { createStoreDirectory } from "../../../store/test-store.ts";
import { findNatsBinary } from "../../../support/nats-binary.ts";
import { readDocumentedConfig } from "../../../support/nats-docs.ts";
import { createNatsUrl, isNatsAvailable } from "../../../support/nats.ts";
import { createRecordingLog } from "../../../support/store-log.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { test } from "../server-fixtures.ts";

const SYNC_ON = "sync_interval: always";
const SYNC_OFF = 'sync_interval: "2m"';
const SYNC_DISABLED_MESSAGE = 'acknowledges writes before it syncs them; set "sync_interval: always"';
const NO_REPORT_PATTERN =
  /does not report its sync_interval; set "sync_interval: always".*durability=assumed/;

describe.runIf(isNatsAvailable)("the durability check, by server configuration file,", () => {
  test("rejects a server without store_dir", async ({ createNats }) => {
    const { url, servers } = await createNats();
    vi.stubEnv("TMPDIR", join(createStoreDirectory(), "tmp"));
    onTestFinished(() => void vi.unstubAllEnvs());
    await servers[0].restartWithConfigChange(`store_dir: ${JSON.stringify(servers[0].storeDirectory)}`, "");
    await expect(openStore(url)).rejects.toThrow(/temporary directory .*; set "store_dir"/);
  });

  test.for(["Server configuration", "Named accounts"])(
    "receives a report with the documented %s",
    async (heading, { connectStore, createNats }) => {
      const [server] = (await createNats()).servers;
      const baseConfig = readDocumentedConfig("Server configuration").replace(
        "/var/lib/nats",
        createStoreDirectory(),
      );
      const isNamed = heading === "Named accounts";
      const config = isNamed
        ? /^jetstream {[^}]*}\n/.exec(baseConfig)![0] + readDocumentedConfig(heading)
        : baseConfig;
      writeFileSync(server.configFile, `listen: "${server.address}"\n${config}`);
      await server.restart();
      const authority = `${isNamed ? "shardling:change-me@" : ""}${server.address}`;
      const { version } = findNatsBinary()!;
      // Only a server that has reported is rejected for its version's defect.
      if (findDurabilityDefect(version))
        await expect(openStore(`nats://${authority}`)).rejects.toThrow(
          `has version ${version}, which does not sync`,
        );
      else await connectStore(`nats://${authority}`);
      getAcceptedRevision(await (await connectStore(createNatsUrl(authority))).put("k", "v", ABSENT));
    },
  );
});

describe.runIf(isNatsAvailable).concurrent("the durability check", () => {
  test("rejects a server with default settings, naming the setting, and creates no stream", async ({
    createNats,
  }) => {
    const nats = await createNats({ jetstreamConfig: "", allowsSyncCheck: false });
    await expect(openStore(`nats://${nats.servers[0].address}`)).rejects.toThrow(NO_REPORT_PATTERN);
    expect(await nats.withManager((api) => api.streams.names().next())).toEqual([]);
  });

  test("accepts a server that cannot report its sync_interval only with durability=assumed", async ({
    connectStore,
    createNats,
  }) => {
    const config =
      'authorization { users: [{ user: me, password: secret, permissions { publish { deny: "$SYS.>" } } }] }';
    const { address } = (await createNats({ config })).servers[0];
    await expect(openStore(`nats://me:secret@${address}`)).rejects.toThrow(NO_REPORT_PATTERN);
    getAcceptedRevision(
      await (await connectStore(createNatsUrl(`me:secret@${address}`))).put("k", "v", ABSENT),
    );
  });

  test("rejects a server that reports that it does not sync, even with durability=assumed", async ({
    createNats,
    resources,
  }) => {
    const { url } = await createNats({ jetstreamConfig: "" });
    await expect(openStore(url)).rejects.toThrow(`nats-server "s1" ${SYNC_DISABLED_MESSAGE}`);
    const events = new EventStream(url, { cluster: "default", log: silentLog, insecure: false });
    resources.defer(() => events.close());
    await expect(events.publish("type", "id", "1", "{}")).rejects.toThrow(SYNC_DISABLED_MESSAGE);
  });

  test("writes nothing to a server that restarts without syncing, and resumes when it syncs again", async ({
    clock,
    connectStore,
    createNats,
  }) => {
    const { url, servers } = await createNats();
    const { log, lines } = createRecordingLog();
    const store = await connectStore(url, { log });
    await servers[0].restartWithConfigChange(SYNC_ON, SYNC_OFF);
    await waitUntil(() => lines.some((line) => line.includes(SYNC_DISABLED_MESSAGE)));
    await clock.runWithTickMs(10, async () => {
      const cause = { message: expect.stringContaining(SYNC_DISABLED_MESSAGE) };
      expect(await store.put("k", "rejected", ABSENT)).toMatchObject({ outcome: "unknown", cause });
    });
    await servers[0].restartWithConfigChange(SYNC_OFF, SYNC_ON);
    await waitUntil(async () => (await store.put("other", "v", ABSENT)).outcome === "accepted");
    expect(await store.get("k")).toBeUndefined();
  });

  test("rejects a cluster while another server of it does not sync, but not while that server is down", async ({
    clock,
    connectStore,
    createNats,
  }) => {
    const { servers } = await createNats({}, 3);
    const { log, lines } = createRecordingLog();
    const expectedMessage = `nats-server "s3" ${SYNC_DISABLED_MESSAGE}`;
    await clock.runWithTickMs(TICK_MS, async () => {
      const store = await connectStore(servers[0].url, { log });
      await servers[2].restartWithConfigChange(SYNC_ON, SYNC_OFF);
      await waitUntil(() => lines.some((line) => line.includes(expectedMessage)), 40_000);
      expect((await store.put("k", "rejected", ABSENT)).outcome).toBe("unknown");
      await expect(openStore(servers[0].url)).rejects.toThrow(expectedMessage);
      await servers[2].kill();
      await waitUntil(async () => (await store.put("other", "v", ABSENT)).outcome !== "unknown", 40_000);
    });
  }, 120_000);
});
